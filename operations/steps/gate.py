"""What must hold before a working node is disrupted. Unknown health counts as bad health."""

import os
from collections.abc import Collection, Sequence

from kubewright.model.client_configs import kubeconfig
from kubewright.model.endpoint import for_runs
from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.operations.clients import scratch
from kubewright.operations.clients.certificates import issue_client
from kubewright.operations.clients.https import Json
from kubewright.operations.clients.process import run
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.workloads import cni_faults, require_cni_rolled

WAYS_FORWARD = (
    "Repair it, start it with `pulumi up --refresh`, rebuild it by raising its `generation`, or mark it `absent`"
)


def _refusal(targets: Sequence[Node], reason: str) -> KubewrightError:
    names = ", ".join(node.name for node in targets)
    return KubewrightError(f"{names}: refusing to disrupt, because {reason}. {WAYS_FORWARD}.")


def _any_serves(live: Live, targets: Sequence[Node], registered: dict[str, Json], faults: Collection[str]) -> bool:
    """Disrupting nodes that serve nothing costs nothing, and may be the cure."""
    return any(not live.unready(registered.get(node.name)) and node.name not in faults for node in targets)


def require_healthy_others(
    live: Live, targets: Sequence[Node], excused: Collection[str] = (), cni: bool = True
) -> None:
    """The control plane is whole without the targets, and for workers, the other workers can take their pods."""
    spared = {node.name for node in targets} | set(excused)
    leaving = {node.name for node in live.run.departing}
    # A control plane's restart moves no workload to speak of, so a broken worker need not hold it up.
    others = [
        node
        for node in (*live.control_planes, *(live.plan.workers if not targets[0].is_control_plane else ()))
        if node.name not in spared and (node.is_control_plane or node.name not in leaving)
    ]

    def healthy() -> None:
        members, registered, off = live.etcd.members(), live.kube.nodes(), live.powered_off()
        present = [n for n in others if (member_of(n, members) if n.is_control_plane else n.name in registered)]
        if down := [node.name for node in present if node.name in off]:
            raise _refusal(targets, f"{', '.join(down)} is powered off or gone")  # waiting would not help
        exempt = [member_of(node, members) for node in live.control_planes if node.name in spared]
        voters = [member for member in members if not member.learner and member not in exempt]
        for member, reason in live.etcd.ailments(voters).items():
            raise NotYet(f"etcd on {member} is unhealthy ({reason})")
        faults = cni_faults(live, [node.name for node in (*targets, *present)]) if cni else {}
        serving = _any_serves(live, targets, registered, faults)
        for node in present:
            if member_of(node, voters):
                live.kube.require_ready(node.address)
            elif serving and not node.is_control_plane and (reason := live.unready(registered[node.name])):
                raise NotYet(f"{node.name} is not Ready ({reason})")
            if serving and node.name in faults and node.name in registered:
                raise NotYet(f"the pod network on {node.name} is down ({faults[node.name]})")

    try:
        wait(targets[0].name, "the other nodes to be healthy", healthy, live.limits.health_timeout, interval=1)
    except NodeError as error:
        raise _refusal(targets, error.problem) from None


def require_working(live: Live, targets: Sequence[Node], others: Sequence[Node]) -> None:
    """These members are Ready, and their services run. A rebuild that broke one must not reach the next."""

    def working() -> None:
        registered = live.kube.nodes()
        reasons = together(lambda it: live.unready(registered.get(it.name)) or live.distribution.ailment(it), others)
        if broken := [f"{node.name} is unwell ({why})" for node, why in zip(others, reasons, strict=True) if why]:
            raise NotYet(broken[0])

    try:
        wait(targets[0].name, "the other nodes to work", working, live.limits.health_timeout, interval=1)
    except NodeError as error:
        raise _refusal(targets, error.problem) from None


def await_cni_rolled(live: Live, targets: Sequence[Node]) -> None:
    """A new Cilium in the same `up` has its turn first, unless it is the targets that hold it up."""

    def rolled() -> None:
        registered, faults = live.kube.nodes(), cni_faults(live, [node.name for node in targets])
        if _any_serves(live, targets, registered, faults):
            require_cni_rolled(live)

    if live.plan.addons.cilium:
        wait(targets[0].name, "Cilium to finish its own rollout", rolled, live.limits.timeout, interval=1)


def require_users_gate(live: Live, targets: Sequence[Node]) -> None:
    """Run `rollout.gate` until it passes. It is the user's own shell command."""
    command = live.limits.gate
    if not command:
        return
    env = os.environ | {"KUBEWRIGHT_NODES": " ".join(node.name for node in targets)}

    def passes() -> None:
        done = run(["sh", "-c", command], timeout=live.limits.timeout, env=env)
        if done.returncode:
            said = (done.stdout + done.stderr).decode(errors="replace").strip().splitlines()[-5:]
            raise NotYet(f"it exits with {done.returncode}: {' / '.join(said) or 'no output'}")

    say(targets[0].name, "running rollout.gate")
    with scratch.folder() as folder:
        if live.has_kubernetes:
            authority = live.job.identity.kubernetes
            client = issue_client(authority, "kubewright-gate", ["system:masters"])
            (file := folder / "kubeconfig").touch(0o600)
            file.write_text(kubeconfig(live.plan, authority.certificate, *client, server=for_runs(live.plan)))
            env["KUBECONFIG"] = str(file)
        wait(targets[0].name, "rollout.gate", passes, live.limits.health_timeout, interval=2)
