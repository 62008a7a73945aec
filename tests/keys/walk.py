"""The schema's keys, and what becomes of an edit of one on a running stack."""

import copy
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache

from kubewright.model import unused_rules
from kubewright.model.config.settings import Settings
from kubewright.model.config.stack import SECRETS
from kubewright.model.errors import ConfigError
from kubewright.model.history import History, StoredMachine
from kubewright.model.intent import decide
from kubewright.model.load import parse
from kubewright.model.report import describe
from kubewright.model.run import Credentials, Job
from kubewright.model.schema import config_schema
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS
from kubewright.model.supplied import read_supplied
from tests.keys import sent
from tests.talos.jobs import identity

REACHES, REFUSED, ANNOUNCED, IGNORED = "reaches", "refused", "announced", "accepted and ignored"
STACKS = [
    f"{backend.name}-{distribution.name}"
    for backend in BACKENDS.values()
    for distribution in DISTRIBUTIONS.values()
    if not (backend.containers and distribution.own_os)
]
NODE = sent.NODE
LEVELS = ("pools.NAME.nodes.NAME.", "pools.NAME.", "profiles.NAME.", "cluster.")
NAMES = {"pools": "work", "nodes": NODE, "profiles": "small"}  # any other NAME is "a"
# What the refusal of too many rebuilds, or of one that loses data, tells the user to do.
IN_STAGES = {"rollout.hold": ["lab-control-1", "lab-work-2"]}
CONSENT = {"rollout.allowDataLoss": [NODE]}


@dataclass(frozen=True)
class Case:
    value: object  # or a function from the stack's config to it
    given: dict = field(default_factory=dict)  # what the running stack has. A leading `.` is the key's level
    fixed: bool = False  # no running stack takes the edit
    steers: Callable | None = None  # of a key that steers the run: what a Job does where the key matters


def keys():
    """Every key that holds a value, spelled as the reference spells it."""
    schema = config_schema()

    def under(path, part):
        if "$ref" in part:
            yield from under(path, schema["$defs"][part["$ref"].rpartition("/")[2]])
        elif "properties" in part:
            for name, each in part["properties"].items():
                yield from under(f"{path}.{name}", each)
        elif "$ref" not in json.dumps(part):
            yield path[1:]
        elif "anyOf" in part:
            yield from under(f"{path}[]", part["anyOf"][1])
        else:
            yield from under(f"{path}.NAME", part["additionalProperties"])

    return [*under("", schema), *SECRETS]


def split(key):
    """A node setting's level and its name there. Any other key has no level."""
    level = next((each for each in LEVELS if key.startswith(each)), "")
    name = key.removeprefix(level)
    return (level, name) if level and name in _node_settings() else ("", key)


@cache
def _node_settings():
    below = (key.removeprefix(LEVELS[0]) for key in keys() if key.startswith(LEVELS[0]))
    return {key for key in below if re.split(r"[.\[]", key)[0] in Settings.known_keys()}


def base(stack):
    backend, _, distribution = stack.partition("-")
    config = {
        "cluster": {"name": "lab", "distribution": distribution, "cpu": 2, "memory": "4Gi", "disk": "40Gi"},
        "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1"},
        "pools": {
            "control": {"role": "control-plane", "count": 1, "firstAddress": "192.0.2.11"},
            "work": {"role": "worker", "count": 2, "firstAddress": "192.0.2.21"},
        },
    }
    spec = DISTRIBUTIONS[distribution]
    own = {
        "proxmox": {
            "proxmox": {"endpoint": "https://pve1.example.org:8006", "hosts": ["pve1", "pve2"], "datastore": "tank"},
            "proxmoxToken": "root@pam!lab=00000000-0000-0000-0000-000000000000",
        },
        "libvirt": {
            "libvirt.hosts": {host: f"qemu+ssh://{host}.example.org/system" for host in ("pve1", "pve2")},
            "network.bridge": "br0",
        },
        "docker": {"docker": {}},
    }[backend]
    if spec.kubernetes:
        own |= {"cluster.kubernetesVersion": "1.34.0", "network.vip": "192.0.2.10"}
    if spec.takes("talos"):
        own["cluster.talos.version"] = "1.12.6"
    if not spec.own_os and BACKENDS[backend].takes("image"):
        own["cluster.image"] = {"path": "node.qcow2"}
    return edited(config, own)


def edited(config, edits):
    config = copy.deepcopy(config)
    for key, value in edits.items():
        parts = key.replace("[]", ".0").split(".")
        names = [NAMES.get(parts[n - 1], "a") if part == "NAME" else part for n, part in enumerate(parts)]
        place = config
        for name in names[:-1]:
            place = place[0] if name == "0" else place.setdefault(name, {})
        place[names[-1]] = copy.deepcopy(value)
    return config


def up(config, history):
    """The preview's text, and what the steps are handed."""
    config = {f"kubewright:{key}": value for key, value in config.items()}
    supplied = read_supplied(config.get("kubewright:identity"))
    intent = decide(parse(config, "lab", history.standing), history, date(2030, 1, 1), supplied.digest)
    preview = "\n".join([describe(intent.changes), *intent.notes, *unused_rules.tokens(intent.run.plan, config)])
    return preview, Job(run=intent.run, identity=identity(), credentials=Credentials.from_config(config))


@cache
def running(text):
    job = up(json.loads(text), History())[1]
    machines = {node.name: StoredMachine(job.identity.mark(node), True) for node in job.plan.nodes}
    return job, History(intent=job.run, completed=job.run, established=True, machines=machines)


def outcome(stack, key, case):
    """A stack that may not have what the case needs counts as a refusal, too."""
    level, name = split(key)
    given = {level[:-1] + each if each.startswith(".") else each: value for each, value in case.given.items()}
    if level == "profiles.NAME.":
        given = {"profiles.NAME": {}, "pools.NAME.profile": NAMES["profiles"]} | given
    before = edited(base(stack), given)
    after = edited(before, {key: case.value(before) if callable(case.value) else case.value})
    assert after != before, "the case edits nothing"
    try:
        old, history = running(json.dumps(before))
        try:
            preview, new = up(after, history)
        except ConfigError as error:
            if not any(problem.startswith(("rollout.", "pools.control:")) for problem in error.problems):
                raise
            preview, new = up(edited(after, IN_STAGES | (CONSENT if old.plan.node(NODE).disks else {})), history)
    except ConfigError as error:
        words = set(re.findall(r"\w+", " ".join([name, *given]))) - {"cluster", "network", "pools", "NAME"}
        assert words & set(re.findall(r"\w+", str(error))), f"on {stack} it is refused for another reason: {error}"
        return REFUSED
    if case.steers:
        usual = case.steers(old)
        assert usual == case.steers(old), "it would differ without any edit"
    if case.steers(new) != usual if case.steers else sent.anything(old, new):
        return REACHES
    return ANNOUNCED if "new machines only" in preview or ": has no effect on " in preview else IGNORED
