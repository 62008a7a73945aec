"""Taking a backup, and bringing a cluster or its state back from one."""

import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.history import History, Resource, own_resources, read_history, stored_clusters
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.model.restoring import misfits, other_minor
from kubewright.model.run import Credentials, Job, Run
from kubewright.model.supplied import read_supplied
from kubewright.model.words import some
from kubewright.operations.clients import scratch
from kubewright.operations.clients.process import run as run_program
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.machines.proxmox.api import TOKEN_VARIABLE
from kubewright.operations.project import stack_state
from kubewright.operations.project.stack_files import project_name
from kubewright.operations.project.stack_state import State, pulumi_aloud
from kubewright.operations.recovery import state_edits
from kubewright.operations.recovery.backup_file import Backup, needing_room, read_snapshot, require_snapshot
from kubewright.operations.steps.claim import provide_image
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.snapshots import RESTORE_VARIABLE, write_snapshot
from kubewright.tools.project_files import stack_folder

_ONLY_IN_STATE = ("tls:", "pulumi:providers:")


def take(stack: str | None, saved_snapshot: Path | None, cluster: str | None = None) -> Backup:
    state = stack_state.export(stack)
    stored = stack_state.cluster_in(state, cluster)
    past = stored.history
    job, snapshot = stack_state.last_job(past), None
    if not job.plan.has_kubernetes:
        if saved_snapshot:
            raise KubewrightError(
                f"--snapshot: cluster.distribution is {job.plan.distribution}, so there is no etcd; leave it out"
            )
    elif not past.established:
        raise KubewrightError("the cluster has never been up, so there is nothing to back up; run `pulumi up`")
    elif saved_snapshot:
        snapshot = read_snapshot(saved_snapshot)
    else:
        with needing_room():
            try:
                write_snapshot(Live(job), snapshot := scratch.nameless())
            except KubewrightError as error:
                raise KubewrightError(
                    f"{error}. Give an earlier one from .kubewright/snapshots with --snapshot"
                ) from None
    file = stack_folder() / f"Pulumi.{stack_state.selected(stack)}.yaml"
    stack_file = file.read_bytes() if file.is_file() else None
    return Backup(datetime.now(UTC), state, stack_file, snapshot, None if stored.alone else stored.name)


@dataclass(frozen=True)
class _Target:
    """The backup's stack, as it is here and now."""

    name: str
    state: State
    own: list[Resource]  # what it holds of the backup's cluster
    plan: Plan
    in_file: bool  # else the user's program has the settings, and `plan` is the backup's
    hypervisor: Hypervisor

    @property
    def history(self) -> History:
        return read_history(self.own)

    def store(self, resources: list[Resource]) -> None:
        stack_state.store(self.name, self.state, resources)  # not the backup's state, whose passphrase may be lost


def _target(backup: Backup) -> _Target:
    name, job = backup.stack, backup.job
    if (project := project_name(Path())) != backup.project:
        raise KubewrightError(f"Pulumi.yaml: name is {project}, and the backup is of {backup.project}; use that name")
    try:
        state, settings = stack_state.export(name), stack_state.config(name)
    except KubewrightError as error:
        ways = f"`kubewright setup --stack {name}`, or without a stack file `pulumi stack init {name}`"
        raise KubewrightError(f"{error}\nMake the stack first, with {ways}") from None
    plan = job.plan
    credentials = Credentials() if os.environ.get(TOKEN_VARIABLE) else job.credentials  # the backup's may be outdated
    if in_file := stack_state.describes(settings, backup.stored):
        plan, credentials = parse(settings, name, job.plan), Credentials.from_config(settings)
        if problems := misfits(job.run, plan, read_supplied(settings.get("kubewright:identity")).digest):
            raise ConfigError(f"the stack file does not fit the backup: {problem}" for problem in problems)
    # The machines may be where either Plan has them.
    departing = tuple(node for node in job.plan.nodes if not plan.node(node.name))
    run = job.run.model_copy(update={"plan": plan, "departing": departing, "rebuilding": job.plan.nodes})
    now = job.model_copy(update={"run": run, "credentials": credentials})
    own = own_resources(stack_state.resources(state), backup.stored.urn)
    return _Target(name, state, own, plan, in_file, hypervisor_for(now))


def _require_empty(target: _Target, backup: Backup) -> None:
    if any(each.get("custom") for each in target.own):
        only = "" if target.in_file and backup.stored.alone else f" --target '{backup.stored.urn}' --target-dependents"
        raise KubewrightError(
            f"the stack {target.name} is not empty; a restore makes new machines, so run `kubewright restore --check` "
            f"on the backup, and then `pulumi destroy{only}`"
        )


def _require_lost(target: _Target, backup: Backup) -> None:
    """An `up` that met the machines and stopped has left keys and steps, which stand for nothing outside the state."""
    known = {each["urn"] for each in stack_state.resources(backup.state)}
    others = [
        each
        for each in stack_state.resources(target.state)
        if each.get("custom") and each["urn"] not in known and not each["type"].startswith(_ONLY_IN_STATE)
    ]
    pasts = [each.history for each in stored_clusters(stack_state.resources(target.state))]
    if others or any(past.machines or past.established for past in pasts):
        raise KubewrightError(
            f"the stack {target.name} is not empty; its state is not lost. To replace it, run "
            "`pulumi stack rm --force --preserve-config`"
        )


def _next_run(backup: Backup, plan: Plan, established: bool, restoring: bool = False) -> Run:
    assert backup.history.intent
    changes = {"serial": backup.history.intent.serial + 1, "established": established, "restoring": restoring}
    return backup.job.run.model_copy(update=changes | {"plan": plan})


def _restorable(backup: Backup) -> _Target:
    target = _target(backup)
    if problems := other_minor(backup.job.run, target.plan):
        raise ConfigError(problems)
    require_snapshot(backup)
    return target


def check_restore(backup: Backup) -> list[str]:
    """Raise for whatever can be known to stop a restore, while the old machines stand. Returns what to tell."""
    target = _restorable(backup)
    past, job = target.history, target.hypervisor.job
    if past.job and past.standing and past.machines:  # what `destroy` will delete, which may be another cluster
        identity, old = past.job.identity, {n.name: n for n in past.standing.nodes if n.name in past.machines}
    else:
        machines = target.hypervisor.inventory()
        identity, old = job.identity, {n.name: n for n in _standing(backup.job.plan, target.plan, machines).nodes}
    creating = [node for node in target.plan.nodes if node.name not in old]
    coming = {
        "creating": tuple(node.name for node in creating),
        "departing": tuple(node for node in old.values() if not target.plan.node(node.name)),
        "rebuilding": tuple(node for node in old.values() if target.plan.node(node.name)),
    }
    live = Live(Job(run=job.run.model_copy(update=coming), identity=identity, credentials=job.credentials))
    findings = [*live.hypervisor.findings(creating), *live.distribution.findings()]
    if blocking := [str(finding) for finding in findings if finding.blocking]:
        raise KubewrightError("\n".join(blocking))
    for node in target.plan.nodes:
        provide_image(live, node)
        if node.name in old:
            live.distribution.check_successor(node, old[node.name])
    doubts = [
        *map(str, findings),
        *([] if target.in_file else ["checked with the backup's settings, not the program's"]),
    ]
    tried = live.distribution.rehearse_restore(list(old.values()), backup.snapshot) if backup.snapshot else []
    return [*(f"warning: {doubt}" for doubt in doubts), *tried]


def restore(backup: Backup) -> None:
    """The backup's identity and etcd data on new machines, as the stack file describes them."""
    target = _restorable(backup)
    past = target.history
    ours = not past.job or past.job.identity.cluster_id == backup.job.identity.cluster_id
    if not (past.intent and past.intent.restoring and ours and not past.finished):  # otherwise it is a second try
        _require_empty(target, backup)
        if machines := target.hypervisor.inventory():
            raise KubewrightError(
                f"this cluster still has machines ({some(sorted(machines))}); "
                "keep them with `kubewright adopt`, or delete them by hand"
            )
        run = _next_run(backup, target.plan, established=False, restoring=True)
        identity = state_edits.identity_only(stack_state.resources(backup.state), backup.stored, run)
        target.store(state_edits.beside(stack_state.resources(target.state), identity))
    with scratch.named(backup.snapshot or scratch.nameless()) as path:
        if not pulumi_aloud(
            target.name, "up", "--yes", "--skip-preview", env=os.environ | {RESTORE_VARIABLE: str(path)}
        ):
            raise KubewrightError("the restore did not finish; see to the error above, and run it again")
    if not _target(backup).history.finished:
        raise KubewrightError(f"nothing was restored: the program has no {backup.stored.urn}; put that back")


def adopt(backup: Backup) -> bool:
    """The backup's state, around the machines that run now. Returns whether that leaves `up` nothing to do."""
    target = _target(backup)
    _require_lost(target, backup)
    resources = stack_state.resources(backup.state)
    clusters = [replace(backup, cluster=each.name) for each in stored_clusters(resources) if each.history.machines]
    found = [(each, *now) for each in clusters if (now := _as_it_runs(each))]  # a state is lost whole
    if not found:
        raise KubewrightError("none of this cluster's machines exists; make new ones with `kubewright restore`")

    def settle(resources: list[Resource]) -> None:
        target.store(resources)
        if not pulumi_aloud(target.name, "refresh", "--yes", "--skip-preview"):
            raise KubewrightError("the state is back, but not refreshed; see to the error, and run `pulumi refresh`")

    if not any(unknown for _, _, unknown in found):
        settle(resources)
        preview = ["pulumi", "preview", "--expect-no-changes", "--non-interactive", f"--stack={target.name}"]
        if run_program(preview, timeout=1800).returncode == 0:
            return True
    # The backup's guards and last Plan are out of date, and would refuse what has already happened.
    for each, standing, unknown in found:
        run = _next_run(each, standing, established=each.history.established)
        resources = state_edits.unfinished(resources, each.stored.urn, run, unknown)
    settle(resources)
    return False


def _as_it_runs(backup: Backup) -> tuple[Plan, list[str]] | None:
    """The Plan of the machines that exist, if any, and those of them that are newer than the backup."""
    target, stored = _target(backup), backup.history.machines
    if not (machines := target.hypervisor.inventory()):
        return None
    unknown = sorted(name for name, now in machines.items() if name not in stored or stored[name].mark != now.mark)
    if unknown and not (target.hypervisor.adopts and target.in_file):
        why = f"{target.plan.backend} cannot take a machine over" if target.in_file else "no stack file describes them"
        raise KubewrightError(
            f"{some(unknown)}: made after the backup, and {why}; use a newer backup, or delete them with their disks "
            "and let `pulumi up` make them again"
        )
    # Without Kubernetes, nothing would tell the next `up` that these are more than leftovers.
    if not target.plan.has_kubernetes and (off := [name for name in unknown if not machines[name].running]):
        raise KubewrightError(f"{some(off)}: made after the backup, and powered off; start or delete them first")
    return _standing(backup.job.plan, target.plan, machines), unknown


def _standing(old: Plan, new: Plan, machines: dict[str, Machine]) -> Plan:
    """A Plan with exactly these machines."""
    records = {(node.name, node.birth): node for node in (*old.nodes, *new.nodes)}
    found = {name: records.get((name, machine.mark.birth)) for name, machine in sorted(machines.items())}
    if strange := [name for name, node in found.items() if not node]:
        raise KubewrightError(
            f"{some(strange)}: neither the stack file nor the backup describes such a machine; use the stack file of "
            "the last `up`, and pin a node that has moved with `nodes.NAME.host`"
        )
    nodes = sorted(filter(None, found.values()), key=lambda node: not node.is_control_plane)
    return new.model_copy(update={"nodes": tuple(nodes)})
