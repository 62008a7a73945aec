"""Taking a backup, and bringing a cluster or its state back from one."""

import json
import os
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.history import History, read_history
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.model.refusals import other_cluster
from kubewright.model.run import Credentials, Run
from kubewright.model.supplied import read_supplied
from kubewright.model.versions import minor
from kubewright.model.words import some
from kubewright.operations import stack_state
from kubewright.operations.kit import state_edits
from kubewright.operations.kit.backup_file import Backup, read_snapshot
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.process import run as run_program
from kubewright.operations.stack_files import project_name
from kubewright.operations.stack_state import State, pulumi, pulumi_aloud
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.snapshots import RESTORE_VARIABLE, save_snapshot


def take(stack: str | None, saved_snapshot: Path | None) -> Backup:
    state = stack_state.export(stack)
    past = read_history(stack_state.resources(state))
    job, snapshot = stack_state.last_job(past), None
    if job.plan.distribution == "none":
        if saved_snapshot:
            raise KubewrightError("--snapshot: cluster.distribution is none, so there is no etcd; leave it out")
    elif not past.established:
        raise KubewrightError("the cluster has never been up, so there is nothing to back up; run `pulumi up`")
    elif saved_snapshot:
        snapshot = read_snapshot(saved_snapshot)
    else:
        with tempfile.TemporaryDirectory(prefix="kubewright-") as folder:
            try:
                save_snapshot(Live(job), path := Path(folder, "etcd.db"))
            except KubewrightError as error:
                raise KubewrightError(
                    f"{error}. Give an earlier one from .kubewright/snapshots with --snapshot"
                ) from None
            snapshot = path.read_bytes()
    file = Path(f"Pulumi.{stack_state.selected(stack)}.yaml")
    return Backup(datetime.now(UTC), state, file.read_bytes() if file.is_file() else None, snapshot)


@dataclass(frozen=True)
class _Target:
    """The backup's stack, as it is here and now."""

    name: str
    state: State
    history: History
    plan: Plan
    hypervisor: Hypervisor

    def store(self, resources: list[state_edits.Resource]) -> None:
        # Under this stack's own secrets provider: the backup's passphrase may be lost.
        deployment = self.state["deployment"] | {"resources": resources, "pending_operations": []}
        text = json.dumps(self.state | {"deployment": deployment})
        pulumi(self.name, "write the stack's state", "stack", "import", stdin=text.encode())


def _target(backup: Backup) -> _Target:
    name, job = backup.stack, backup.job
    if (project := project_name(Path())) != backup.project:
        raise KubewrightError(f"Pulumi.yaml: name is {project}, and the backup is of {backup.project}; use that name")
    try:
        state, settings = stack_state.export(name), stack_state.config(name)
    except KubewrightError as error:
        raise KubewrightError(f"{error}\nMake the stack first, with `kubewright setup --stack {name}`") from None
    plan = parse(settings, name, job.plan)
    problems = other_cluster(job.plan, plan)
    if read_supplied(settings.get("kubewright:identity")).digest != job.run.supplied_identity:
        problems.append("identity: is not what it was at the backup; put it back")
    if problems:
        raise ConfigError(f"the stack file does not fit the backup: {problem}" for problem in problems)
    # The machines may be where either Plan has them.
    departing = tuple(node for node in job.plan.nodes if not plan.node(node.name))
    run = job.run.model_copy(update={"plan": plan, "departing": departing, "rebuilding": job.plan.nodes})
    now = job.model_copy(update={"run": run, "credentials": Credentials.from_config(settings)})
    return _Target(name, state, read_history(stack_state.resources(state)), plan, hypervisor_for(now))


def _require_empty(target: _Target, advice: str) -> None:
    if any(each.get("custom") for each in stack_state.resources(target.state)):
        raise KubewrightError(f"the stack {target.name} is not empty; {advice}")


def _next_run(backup: Backup, plan: Plan, established: bool, restoring: bool = False) -> Run:
    assert backup.history.intent
    changes = {"serial": backup.history.intent.serial + 1, "established": established, "restoring": restoring}
    return backup.job.run.model_copy(update=changes | {"plan": plan})


def restore(backup: Backup) -> None:
    """The backup's identity and etcd data on new machines, as the stack file describes them."""
    target, was = _target(backup), backup.job.plan.kubernetes_version
    if was and minor(was) != minor(now := target.plan.kubernetes_version or was):
        raise KubewrightError(f"cluster.kubernetesVersion: is {now}; restore at the backup's {was}, and then upgrade")
    past = target.history
    ours = not past.job or past.job.identity.cluster_id == backup.job.identity.cluster_id
    if not (past.intent and past.intent.restoring and ours and not past.finished):  # otherwise it is a second try
        _require_empty(target, "a restore makes new machines, so run `pulumi destroy` first")
        if machines := target.hypervisor.inventory():
            raise KubewrightError(
                f"this cluster still has machines ({some(sorted(machines))}); "
                "keep them with `kubewright adopt`, or delete them by hand"
            )
        run = _next_run(backup, target.plan, established=False, restoring=True)
        target.store(state_edits.identity_only(stack_state.resources(backup.state), run))
    with tempfile.NamedTemporaryFile(prefix="kubewright-", suffix=".db") as file:
        file.write(backup.snapshot or b"")
        file.flush()
        if not pulumi_aloud(
            target.name, "up", "--yes", "--skip-preview", env=os.environ | {RESTORE_VARIABLE: file.name}
        ):
            raise KubewrightError("the restore did not finish; see to the error above, and run it again")


def adopt(backup: Backup) -> bool:
    """The backup's state, around the machines that run now. Returns whether that leaves `up` nothing to do."""
    target = _target(backup)
    _require_empty(target, "its state is not lost. To replace it, run `pulumi stack rm --force --preserve-config`")
    machines = target.hypervisor.inventory()
    if not machines:
        raise KubewrightError("none of this cluster's machines exists; make new ones with `kubewright restore`")
    standing = _standing(backup.job.plan, target.plan, machines)
    stored = backup.history.machines
    unknown = sorted(name for name, now in machines.items() if name not in stored or stored[name].mark != now.mark)
    if unknown and not target.hypervisor.adopts:
        raise KubewrightError(
            f"{some(unknown)}: made after the backup, and {standing.backend} cannot take a machine over; use a newer "
            "backup, or delete them with their disks and let `pulumi up` make them again"
        )

    def settle(resources: list[state_edits.Resource]) -> None:
        target.store(resources)
        if not pulumi_aloud(target.name, "refresh", "--yes", "--skip-preview"):
            raise KubewrightError("the state is back, but not refreshed; see to the error, and run `pulumi refresh`")

    resources = stack_state.resources(backup.state)
    if not unknown:
        settle(resources)
        preview = ["pulumi", "preview", "--expect-no-changes", "--non-interactive", f"--stack={target.name}"]
        if run_program(preview, timeout=1800).returncode == 0:
            return True
    # The backup's guards and last Plan are out of date, and would refuse what has already happened.
    settle(
        state_edits.unfinished(resources, _next_run(backup, standing, established=backup.history.established), unknown)
    )
    return False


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
