"""Writes docs/reference.md. Its tables of keys come from the config models."""

import json
from collections.abc import Iterator
from typing import Any

from kubewright.model.config.cluster import MAX_NODES
from kubewright.model.config.stack import NAMESPACE, SECRETS
from kubewright.model.planner import pools
from kubewright.model.schema import config_schema
from kubewright.model.stack_file import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES
from kubewright.model.versions import OLDEST_KUBEADM, TALOS_KUBERNETES, dotted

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
| node | `lab-work-2` | `<cluster>-<pool>-<n>` |

Text, URLs and anything inside `values`, `patches` or `cloudInit` may be set with `pulumi config set --secret --path`.
"""

_CONSEQUENCES = """\
## What an edit does

Each node gets the strongest action that applies. A node in `rollout.hold` gets none.

| Action | Edits |
|---|---|
| `update`, live | `labels`, `taints`, `bandwidth`, `sshKeys`, `cloudInit`, `registryMirrors`, `dns`, `domain`, \
`tags`, `startupOrder`, a larger disk (not on Talos), Talos patches that Talos applies live |
| `restart` | `cpu`, `memory`, `cpuType`, `virtualization`, `mtu` on Proxmox, a larger disk on Talos, other Talos \
patches, and on control planes those for `cluster.apiServer` and `cluster.etcd` |
| `upgrade` | `kubernetesVersion`, `talos.version`, `talos.extensions` |
| `rebuild` | `generation`, `role`, addresses, prefix length, gateways, `bridge`, `vlan`, `mtu` on libvirt, `mac`, \
VM id, host, `datastore`, a data disk's name or `mount`, `devices`, `nics`, `bios`, `machine`, an add-on's `namespace` |
| none | `image`, which only new nodes boot from, and the chart or values of an `installOnly` add-on |

| Refused on a running cluster | Way forward |
|---|---|
| Another `name`, `distribution`, back end, `cni`, `vip`, `endpoint`, `pods`, `services`, `nodeMask`, \
`region` or `libvirt.pool` | Build a new cluster |
| Another `namespace` for Cilium, or another `kubeProxyReplacement` in its values | Build a new cluster |
| A Cilium more than one minor version away | Go one minor at a time |
| Other subnets, gateways or `mtu` on Docker or a libvirt NAT network | Build a new cluster |
| A smaller disk | Raise the node's `generation` |
| A downgrade, or a skipped minor version | Go up one minor at a time |
| Workers on a newer Kubernetes minor than a held control plane, or a held node two minors behind | Release the hold |
| An address, VM id, MAC address or device that another node still has, as after renaming a pool | \
Remove that node first |
| Rebuilding more than one control plane, or more than `rollout.batch` workers, or some of both | Hold the rest, and \
release them in turn |
| Rebuilding or removing every control plane, or the only one | Let new ones join first |
| Removing or rebuilding a node that has data disks | List it in `rollout.allowDataLoss` |
| Dropping a libvirt host that still has nodes | Move them first |

The number of control planes must be odd. An even number that results from `absent` only warns, so that one dead
member of three can leave; `count: 4` with one node absent is three again.
"""


def _limits() -> str:
    pairs = "; ".join(
        f"{dotted(talos)} with Kubernetes {dotted(first)} to {dotted(last)}"
        for talos, (first, last) in TALOS_KUBERNETES.items()
    )
    return f"""\
## Limits

| What | Limit |
|---|---|
| Nodes | {MAX_NODES:,}. The default IPv4 pod range has room for 256 |
| Per node | {pools.MAX_DISKS} data disks, {pools.MAX_DEVICES} devices, {pools.MAX_NICS} more network cards |
| VM ids | Never {pools.CSI_VM_ID}, which owns the CSI's volumes |
| Talos | {pairs} |
| kubeadm | Kubernetes {dotted(OLDEST_KUBEADM)} or later; control planes need 2 CPUs and 1700Mi |
| File | {MAX_CHARACTERS:,} characters, {MAX_VALUES:,} values with aliases written out, {MAX_DEPTH} levels |
"""


def _rows(key: str, schema: dict[str, Any], required: bool, definitions: dict[str, Any]) -> Iterator[str]:
    inner, wrappers, path = schema, [], key
    if "anyOf" in inner:
        inner, wrappers, path = inner["anyOf"][1], ["list of"], f"{key}[]"
    elif isinstance(inner.get("additionalProperties"), dict):
        inner, wrappers, path = inner["additionalProperties"], ["mapping of"], f"{key}.NAME"
        if "anyOf" in inner:
            inner, wrappers = inner["anyOf"][1], ["mapping of list of"]
    section = definitions[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else None
    if key:
        kind = " ".join([*wrappers, "section" if section else inner["title"]])
        default = schema.get("default")
        shown = "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"
        yield f"| `{key}` | {kind} | {'required' if required else shown} | {schema['description']} |"
    for name, each in section["properties"].items() if section else ():
        needed = section is not None and name in section.get("required", ())
        yield from _rows(f"{path}.{name}".removeprefix("."), each, needed, definitions)


def reference() -> str:
    schema = config_schema()
    parts = [_OPENING]
    for name, section in schema["properties"].items():
        rows = list(_rows("", section, False, schema["$defs"]))
        table = ["", "| Key | Kind | Default | Meaning |", "|---|---|---|---|", *rows] if rows else []
        parts.append("\n".join([f"## `{NAMESPACE}:{name}`", "", section["description"], *table, ""]))
    secrets = [f"| `{NAMESPACE}:{name}` | {about} |" for name, about in SECRETS.items()]
    opening = [
        "## Secrets",
        "",
        "Set each with `pulumi config set --secret KEY`.",
        "",
        "| Key | Meaning |",
        "|---|---|",
    ]
    return "\n".join([*parts, "\n".join([*opening, *secrets, ""]), _CONSEQUENCES, _limits()])
