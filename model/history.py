"""What a stack's state says about earlier runs. This is the one place that reads it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from kubewright.model import client_configs
from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Job, Run, unpacked

Resource = dict[str, Any]  # as `pulumi stack export --show-secrets` lists it
CLUSTER, POOL = "kubewright:index:Cluster", "kubewright:index:VmPool"
STEP_COMMAND = "exec kubewright step "
INTENT_COMMAND = "cat >/dev/null"
# The output of the steps that precede a wave. The numbers tell the latest: the run's serial, and the step's place.
TURN = "run {}.{}: first in line: {}"
_SIGNATURE = "4dabf18193072939515e22adb298388d"  # Pulumi's key for a value that is not plain data


@dataclass(frozen=True)
class StoredMachine:
    mark: Mark
    running: bool
    host: str | None = None  # as of its creation or the last refresh, where the provider follows a migration


@dataclass(frozen=True)
class History:
    intent: Run | None = None  # the last run that began
    intent_text: str = ""
    completed: Run | None = None  # the last one that ended healthy
    job: Job | None = None  # the input of the last step that succeeded, with the identity
    established: bool = False
    machines: Mapping[str, StoredMachine] = field(default_factory=dict)
    steps: Mapping[str, str] = field(default_factory=dict, repr=False)  # each one's input as stored, by its verb
    in_line: tuple[str, ...] = ()  # nodes that an unfinished run found or may have left out of service

    @property
    def finished(self) -> bool:
        return bool(self.intent and self.completed and self.intent.serial == self.completed.serial)

    @property
    def standing(self) -> Plan | None:
        """The last completed Plan, corrected by the machines that unfinished runs made, replaced or left behind.

        A node whose machine vanished stays in it until a run has cleared its membership.
        """
        if not self.intent:
            return None
        base = (self.completed or self.intent).plan
        nodes: dict[str, Node] = {node.name: node for node in base.nodes if self.completed}
        if not self.finished:
            nodes = {node.name: node for node in self.intent.departing} | nodes
        records = (*self.intent.departing, *self.intent.rebuilding, *self.intent.plan.nodes, *base.nodes)
        for node in records:  # later ones win
            machine = self.machines.get(node.name)
            if machine and machine.mark.birth == node.birth:
                nodes[node.name] = node
        ordered = sorted(nodes.values(), key=lambda node: not node.is_control_plane)
        return base.model_copy(update={"nodes": tuple(ordered)})


def plain(value: Any) -> Any:
    if isinstance(value, dict) and _SIGNATURE in value:
        if "plaintext" not in value:
            raise KubewrightError("the stack's state is still encrypted; check the passphrase or secrets provider")
        return json.loads(value["plaintext"])
    return value


def verb_of(resource: Mapping[str, Any]) -> str | None:
    """Which step a stored resource is, if any."""
    if resource["type"] != "command:local:Command":
        return None
    command: str = plain((resource.get("inputs") or {}).get("create")) or ""
    if command == INTENT_COMMAND:
        return "intent"
    return command.removeprefix(STEP_COMMAND) if command.startswith(STEP_COMMAND) else None


def read_history(resources: Iterable[Mapping[str, Any]]) -> History:
    """`resources` are those of one cluster."""
    steps: dict[str, str] = {}
    machines: dict[str, StoredMachine] = {}
    turns: list[tuple[int, int, str]] = []
    for resource in resources:
        # These two flags mean a machine that is gone or going, while its successor may not be there yet.
        if resource.get("delete") or resource.get("pendingReplacement"):
            continue
        inputs, outputs = resource.get("inputs") or {}, resource.get("outputs") or {}
        name = resource["urn"].rpartition("::")[2]
        if verb := verb_of(resource):
            steps[verb] = plain(inputs["stdin"])
            said = re.findall(TURN.format(r"(\d+)", r"(\d+)", "(.*)"), plain(outputs.get("stdout")) or "")
            turns += [(int(serial), int(place), names) for serial, place, names in said]
        elif (running := outputs.get("running", outputs.get("started"))) is not None:
            mark = Mark.find(json.dumps(inputs))
            if mark and mark.node == name:
                machines[name] = StoredMachine(mark, bool(plain(running)), plain(outputs.get("nodeName")))
    if "intent" not in steps:
        if machines or steps:
            raise KubewrightError("the stack's state has machines but no recorded Plan; see docs/recovery.md")
        return History()
    try:
        intent = Run.model_validate_json(steps["intent"])
        jobs = {
            verb: Job.model_validate_json(unpacked(steps[verb])) for verb in ("healthy", "prepare") if verb in steps
        }
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise KubewrightError(
            f"the stack's recorded Plan cannot be read (at {where}); a newer Kubewright may have written it: upgrade"
        ) from None
    return History(
        intent=intent,
        intent_text=steps["intent"],
        completed=jobs["healthy"].run if "healthy" in jobs else None,
        job=max(jobs.values(), key=lambda job: job.run.serial, default=None),
        established=intent.established or "bootstrap" in steps or "healthy" in steps,
        machines=machines,
        steps=steps,
        in_line=tuple(max(turns)[2].split()) if turns else (),
    )


def own_resources(resources: Sequence[Resource], urn: str) -> list[Resource]:
    """A component and all below it, but for a Cluster or lone VmPool that has it as its parent."""
    others, urns = _roots(resources) - {urn}, {urn}
    for each in resources:  # parents come first
        if each.get("parent") in urns and each["urn"] not in others:
            urns.add(each["urn"])
    return [each for each in resources if each["urn"] in urns]


def _roots(resources: Sequence[Resource]) -> set[str]:
    with_a_plan = {each["parent"] for each in resources if verb_of(each) == "intent"}
    return with_a_plan | {each["urn"] for each in resources if each["type"] == CLUSTER}


@dataclass(frozen=True, repr=False)
class StoredCluster:
    """A Cluster, or a VmPool that is part of none. The default is that of an empty stack."""

    urn: str = ""
    resources: Sequence[Resource] = ()
    alone: bool = True  # in its stack

    @property
    def name(self) -> str:
        return self.urn.rpartition("::")[2]

    def label(self, stack: str) -> str:
        """What its files are named after."""
        return stack if self.alone else f"{stack}-{re.sub(r'[^A-Za-z0-9_.-]', '-', self.name)}"

    @cached_property
    def history(self) -> History:
        return read_history(self.resources)

    def client_configs(self) -> dict[str, str]:
        """Those of kubeconfig and talosconfig that it has. A user's own program need not export them."""
        last, standing = self.history.intent, self.history.standing
        if not (last and standing and self.history.machines):
            return {}
        plan, found = standing if standing.control_planes else last.plan, {}
        for purpose, write in (("kubernetes", client_configs.kubeconfig), ("talos", client_configs.talosconfig)):
            parts = {
                key: plain(value)
                for each in self.resources
                if each["urn"].endswith(f"::{self.name}-{purpose}-admin") and not each.get("delete")
                for key, value in (each.get("outputs") or {}).items()
            }
            if "certPem" in parts:
                found[write.__name__] = write(plan, parts["caCertPem"], parts["certPem"], parts["privateKeyPem"])
        return found


def stored_clusters(resources: Sequence[Resource]) -> list[StoredCluster]:
    roots = sorted(_roots(resources))
    return [StoredCluster(urn, own_resources(resources, urn), len(roots) == 1) for urn in roots]
