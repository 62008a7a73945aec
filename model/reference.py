"""Writes docs/reference.md. Its keys come from the config models, and what an edit does from the Plan's fields."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from kubewright.model import plan
from kubewright.model.config.pools import MAX_NODES
from kubewright.model.config.settings import Settings
from kubewright.model.config.stack import NAMESPACE, SECRETS
from kubewright.model.effects import Effect, declared
from kubewright.model.planner import numbering, pools
from kubewright.model.schema import config_schema
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS
from kubewright.model.stack_file import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES
from kubewright.model.versions import TALOS_KUBERNETES, dotted
from kubewright.model.words import either

_OPENING = """\
<!-- Generated: kubewright schema --markdown > docs/reference.md -->
# Stack file reference

A stack file, `Pulumi.<stack>.yaml`, holds the sections below under `config:`. It needs `cluster`, `network`, `pools`
and exactly one of `proxmox`, `libvirt` and `docker`. An unknown key is an error.

## Check a file

| Command | Result |
|---|---|
| `kubewright validate FILE...` | Exits 0, or 1 with every problem on standard error |
| `kubewright plan FILE` | The nodes that the file describes |
| `kubewright plan FILE --from OLD_FILE` | Also what the edit does to each node and add-on. A refused change exits 1 |
| `kubewright plan FILE --stack NAME` | The same, against that stack's state |
| `kubewright plan ... --json` or `--markdown` | For scripts, or for a pull request's comment |
| `kubewright schema` | The JSON Schema, also kept in [stack.schema.json](stack.schema.json) |

Only `--stack` needs Pulumi or a secret. For completion in an editor with the YAML language server, start the file with
`# yaml-language-server: $schema=docs/stack.schema.json`.

`--json` prints `nodes`, each with `name`, `pool`, `role`, `address`, `address6`, `host`, `vmId`, `cpu`, `memoryMiB` and
`diskGiB`. A comparison adds `changes`, each with `node` or `addon`, `action`, `reason` and `dataLoss`, and `refusals`
where there are any.

## Values

| Kind | Write | Notes |
|---|---|---|
| size | `4Gi`, `4GiB`, `4G`, `4096Mi`, `1.5Gi` | Always powers of two. A bare number is refused. Disks take whole GiB |
| version | `1.34.3`, `v1.34.3` | All three parts: YAML reads `1.30` as the number 1.3 |
| duration | `90s`, `15m`, `1h30m`, `90` | A bare number is seconds |
| rate | `100Mbit`, `1Gbit`, `100Mbps` | Bits per second |
| range | `192.0.2.200-192.0.2.220`, `192.0.2.192/27`, `192.0.2.200` | IPv4 or IPv6 |
| list | `[a, b]`, `a` | A lone value is a list of one |
| node | `lab-work-2`, `athos` | `<cluster>-<pool>-<n>`, or a [name of your own](nodes.md) |

Text, URLs and anything inside `values`, `patches` or `cloudInit` may be set with `pulumi config set --secret --path`.
"""

_CASCADE = """\
## Node settings

These keys may be given under `cluster`, in a profile, in a pool, and for one node under the pool's `nodes`.

- The nearer value wins: the node's, then the pool's, then the cluster's.
- Only the nearest `profile` counts. It gives what the level that names it lacks, ahead of the levels above that one.
- Mappings such as `labels`, `disks`, `vm` and `cloudInit` merge by name. `extensions` and `patches` add up.
- Any other list, an `image` and a `bandwidth` are replaced whole. So `taints: []` gives a node none.
"""

_REFUSED = """\
| Refused on a running cluster | Way forward |
|---|---|
| Another back end, or an edit of a `fixed` key | Build a new cluster |
| Another `namespace` for Cilium, or another `kubeProxyReplacement` in its values | Build a new cluster |
| A Cilium more than one minor version away | Go one minor at a time |
| A smaller disk | Raise the node's `generation` |
| Going back a minor version, or skipping one | Go up one minor at a time |
| Workers on a newer Kubernetes minor than a held control plane, or a held node two minors behind | Release the hold |
| An address, VM id, MAC address or device that another node still has, as after a renaming | Remove that node first |
| Rebuilding the only control plane, or removing them all | Let new ones join first |
| Removing a data disk, or removing or rebuilding a node that has one | List the node in `rollout.allowDataLoss` |
| Dropping a libvirt host that still has nodes | Move them first, or list it in `lostHosts` |
| `lostHosts` that hold half of the control planes or more | [Restore](recovery.md) |
| A `cluster.endpoint` that the API's certificate lacks | Add it to `cluster.apiNames` first |

The number of control planes must be odd. An even number that results from `absent` only warns, so that one dead
member of three can leave; `count: 4` with one node absent is three again.
"""


def _limits() -> str:
    pairs = "; ".join(
        f"{dotted(talos)} with Kubernetes {dotted(first)} to {dotted(last)}"
        for talos, (first, last) in TALOS_KUBERNETES.items()
    )
    minimums = "".join(
        f"| {each.title} | Kubernetes {dotted(each.oldest_kubernetes)} or later; control planes need "
        f"{' and '.join(f'`{key}: {least}{unit}`' for key, (least, unit) in each.minimums.items())} |\n"
        for each in DISTRIBUTIONS.values()
        if each.oldest_kubernetes
    )
    return f"""\
## Limits

| What | Limit |
|---|---|
| Nodes | {MAX_NODES:,}. The default IPv4 pod range has room for 256 |
| Per node | {pools.MAX_DISKS} data disks, {pools.MAX_DEVICES} devices, {pools.MAX_NICS} more network cards |
| VM ids | Never {numbering.CSI_VM_ID}, which owns the CSI's volumes |
| Talos | {pairs} |
| A Talos node | Needs an x86-64-v2 CPU. Talos asks for a 10Gi disk and 1Gi, or 2 CPUs and 2Gi for a control plane |
{minimums}| File | {MAX_CHARACTERS:,} characters, {MAX_VALUES:,} values with aliases written out, {MAX_DEPTH} levels |
"""


def _sections(model: type[plan.Frozen]) -> Iterator[type[plan.Frozen]]:
    for each in model.__subclasses__():
        if each.__module__.startswith(plan.__name__):
            yield each
            yield from _sections(each)


def effects() -> list[tuple[str, str, str]]:
    """Each declared key, with an effect and where that applies."""
    found = []
    for _, edit in (each for model in _sections(plan.Frozen) for each in declared(model)):
        # What the cluster sets for every node, the cascade sets for some.
        written = "cloudInit" if edit.key == "cluster.cloudInit" else edit.key
        for key in filter(None, (written, edit.also, re.sub(r"^proxmox\.vm\.", "vm.", written))):
            found.append((key, str(edit.effect), edit.note))
            for spec in (*BACKENDS.values(), *DISTRIBUTIONS.values()):
                if edit.key in spec.effects and edit.effect != "fixed":
                    found.append((key, spec.effects[edit.key], f"on {spec.name}"))
    return list(dict.fromkeys(found))


def _consequences() -> str:
    def keys(effect: str) -> str:
        return ", ".join(f"`{key}`" + (note and f" ({note})") for key, each, note in effects() if each == effect)

    rows = "".join(f"| `{effect}` | {keys(effect)} |\n" for effect in get_args(Effect))
    return f"""\
## What an edit does

Each node gets the strongest action that applies; an `update` is live. A node in `rollout.hold` gets none, and neither
does an `installOnly` add-on for its chart or values.

| Action | Edits |
|---|---|
{rows}
{_REFUSED}"""


def _rows(key: str, schema: dict[str, Any], required: bool, definitions: dict[str, Any]) -> Iterator[tuple[str, str]]:
    inner, wrappers, path = schema, [], key
    if "anyOf" in inner:
        inner, wrappers, path = inner["anyOf"][1], ["list of"], f"{key}[]"
    elif isinstance(inner.get("additionalProperties"), dict):
        inner, wrappers, path = inner["additionalProperties"], ["mapping of"], f"{key}.NAME"
        if "anyOf" in inner:
            inner, wrappers = inner["anyOf"][1], ["mapping of list of"]
        elif isinstance(inner.get("additionalProperties"), dict):
            inner, wrappers = inner["additionalProperties"], ["mapping of mapping of"]
    section = definitions[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else None
    if key:
        kind = " ".join([*wrappers, "section" if section else inner["title"]])
        default = schema.get("default")
        shown = "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"
        yield key, f"{kind} | {'required' if required else shown} | {schema['description']}"
    for name, each in section["properties"].items() if section else ():
        needed = section is not None and name in section.get("required", ())
        yield from _rows(f"{path}.{name}".removeprefix("."), each, needed, definitions)


def _table(prefix: str, rows: dict[str, str]) -> list[str]:
    does: dict[str, dict[str, None]] = {}
    for key, effect, _ in effects():
        does.setdefault(key, {})[effect] = None
    lines = [f"| `{key}` | {row} | {either(does.get(prefix + key, ()))} |" for key, row in rows.items()]
    heading = "| Key | Kind | Default | Meaning | [An edit](#what-an-edit-does) |"
    return ["", heading, "|---|---|---|---|---|", *lines] if lines else []


def reference() -> str:
    schema = config_schema()
    definitions = schema["$defs"]
    pool = dict(_rows("", {"$ref": "PoolConfig"}, False, definitions))
    settings = {key: row for key, row in pool.items() if re.split(r"[.\[]", key)[0] in Settings.known_keys()}
    parts = [_OPENING, "\n".join([_CASCADE.rstrip(), *_table("", settings), ""])]
    for name, section in schema["properties"].items():
        rows = dict(_rows("", section, False, definitions))
        own = {
            key: row for key, row in rows.items() if settings.get(re.sub(r"^NAME\.(nodes\.NAME\.)?", "", key)) != row
        }
        own = rows if name in BACKENDS else own
        about = section["description"] + (" It takes the [node settings](#node-settings)." if own != rows else "")
        parts.append("\n".join([f"## `{NAMESPACE}:{name}`", "", about, *_table(f"{name}.", own), ""]))
    secrets = [f"| `{NAMESPACE}:{name}` | {about} |" for name, about in SECRETS.items()]
    opening = [
        "## Secrets",
        "",
        "Set each with `pulumi config set --secret KEY`.",
        "",
        "| Key | Meaning |",
        "|---|---|",
    ]
    return "\n".join([*parts, "\n".join([*opening, *secrets, ""]), _consequences(), _limits()])
