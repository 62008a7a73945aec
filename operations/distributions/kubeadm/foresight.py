"""What the machines that run show about a change, before any of them is touched."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kubewright.model import endpoint
from kubewright.model.cloud_site import proxy_exports
from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Image, Node, Plan
from kubewright.model.words import some
from kubewright.operations.distributions import linux_settings
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.kubeadm import host, layout, reaching, software, validation
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.linux import Linux
from kubewright.operations.distributions.linux_scripts import lines
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import together

_PATIENCE = 60


def origin(image: Image | None) -> str:
    """The same text for two machines only if they were made from the same bytes."""
    if image is None:
        return ""
    build = ""
    if image.path and not image.sha256:  # a new build may take its place
        with suppress(OSError):
            status = (path := Path(image.path).resolve()).stat()
            build = f"{path} {status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(f"{image.sha256 or image.name} {build}".encode()).hexdigest()[:16]


def _look(linux: Linux, machine: Node, wanted: Node) -> dict[str, str] | None:
    """How a machine measures up to a node. None for a dead one, which the steps have their own ways with."""
    questions = host.questions(linux.plan, wanted) | {
        "applied": linux_settings.APPLIED,
        "origin": f"cat {layout.ORIGIN}",
        "kubelet": f"{layout.BIN}/kubelet --version",
    }
    try:
        return linux.ask(machine, questions, timeout=_PATIENCE)
    except NodeError:
        return None


def findings(linux: Linux) -> list[Finding]:
    found = _patches(linux)
    return [*found, *_endpoint(linux), *_members(linux)] if linux.job.run.established else found


def _patches(linux: Linux) -> list[Finding]:
    """Where no kubeadm can be asked yet, each node asks its own before anything uses the patches."""
    plan, run = linux.plan, linux.job.run
    if not any(node.kubeadm and node.kubeadm.patches for node in plan.nodes):
        return []
    if not run.established and plan.backend_spec.containers:
        return list(validation.findings(plan, plan.nodes, validation.from_node_image(plan.kubernetes_version or "")))
    machines = [node for node in plan.nodes if run.established and node.name not in run.creating]
    for machine in (*run.rebuilding, *run.departing, *machines)[::-1]:
        with suppress(NodeError):
            if linux.probe(machine) is Presence.MEMBER:
                validate = validation.on_machine(linux, machine, plan.control_planes[0])
                return list(validation.findings(plan, plan.nodes, validate))
    return []


def _endpoint(linux: Linux) -> list[Finding]:
    """A node that is to move to another endpoint must get an answer there."""
    plan, run = linux.plan, linux.job.run

    def failure(node: Node) -> str:
        with suppress(NodeError):
            if reaching.astray(plan, node, linux.ask(node, reaching.QUESTIONS, timeout=_PATIENCE)):
                return linux.ask(node, {"said": f'said=$({reaching.answers_there(plan)} 2>&1) || echo "$said"'})["said"]
        return ""

    # A control plane's own address is silent while that is down, which the steps have their own ways with.
    if plan.network.vip or any(endpoint.host(plan) == node.address for node in plan.control_planes):
        return []
    nodes = [node for node in plan.nodes if node.name not in (*run.creating, *plan.rollout.hold)]
    failed = {node.name: said for node, said in zip(nodes, together(failure, nodes), strict=True) if said}
    reason = next(iter(failed.values()), "").rpartition("\n")[2]
    problem = f"cluster.endpoint: {some(list(failed))} cannot reach the API at {plan.endpoint} ({reason})"
    return [Finding(problem, "make it lead to the control planes, or put the endpoint back")] if failed else []


def _members(linux: Linux) -> list[Finding]:
    """Of the members that stay. Asks only those for which there is something to find."""
    plan, run = linux.plan, linux.job.run
    others = {*run.creating, *plan.rollout.hold, *(node.name for node in run.rebuilding)}
    nodes = [n for n in plan.nodes if n.name not in others and (plan.registry_mirrors or n.name in run.disrupting)]
    names: dict[Finding, list[str]] = {}
    for node, answers in zip(nodes, together(lambda node: _look(linux, node, node), nodes), strict=True):
        for finding in _obstacles(linux, node, answers) if answers else ():
            names.setdefault(finding, []).append(node.name)
    return [Finding(f"{some(each)}: {found.problem}", found.fix, found.blocking) for found, each in names.items()]


def _obstacles(linux: Linux, node: Node, answers: dict[str, str]) -> Iterator[Finding]:
    plan, found = linux.plan, Host.parse(answers)
    if plan.registry_mirrors and not found.reads_mirrors:
        edited = bool(linux_settings.outstanding([software.mirrors(plan)], answers["applied"]))
        problem = f"cluster.registryMirrors has no effect without {host.MIRRORS_SETTING}"
        if not plan.backend_spec.containers:
            yield Finding(problem, "set that on the node and restart containerd, or remove the mirrors", edited)
        elif not edited:
            yield Finding(problem, "it is set with the next edit of the mirrors, or with a rebuild", blocking=False)
    upgrading = host.VERSION.findall(answers["kubelet"]) not in ([], [node.kubernetes_version])
    if upgrading and (lacking := needs_for_upgrade(plan, node, found)):
        yield Finding(
            f"cluster.kubernetesVersion {node.kubernetes_version} needs {', and '.join(lacking)}",
            "put that on the node, or raise its generation to rebuild it from an image that has it (docs/images.md)",
        )


def needs_for_upgrade(plan: Plan, node: Node, found: Host) -> list[str]:
    """What a member lacks for the node's version, and will not be given on the way."""
    return found.lacks(plan, node) if node.image and node.image.preinstalled else found.outdated(node)


def check_successor(linux: Linux, node: Node, predecessor: Node, witnesses: Sequence[Node]) -> None:
    """`witnesses` are other members, on the same network."""
    if node.image is None:  # a container gets the node image of its version, which has all that a Plan can ask for
        return
    answers = _look(linux, predecessor, node)
    if answers is None:
        return
    stays = f"{node.name}: a new machine could not join, so the old one stays"
    # A record holds the image that new machines would get, and so is only a guess at the old machine's.
    if (answers["origin"] or origin(predecessor.image)) == origin(node.image):
        found = Host.parse(answers)
        if lacking := found.lacks_to_join(linux.plan, node) if node.image.preinstalled else found.outdated(node):
            raise KubewrightError(
                f"{stays}: the old one is from the same image, and lacks {'; '.join(lacking)}. "
                f"Set {linux.plan.key(node, 'image')} to one that has it (docs/images.md). "
                f"If the image does, run `echo other >{layout.ORIGIN}` on the node"
            )
    if not node.image.preinstalled:
        fetch = software.downloadable(linux.plan.kubernetes_downloads, node.kubernetes_version or "")
        script = lines(proxy_exports(linux.plan), fetch)
        failures = []
        for machine in (predecessor, *witnesses):  # the old machine's own network may be why it is rebuilt
            try:
                linux.ssh.run(machine, "trying the download", script, linux.timeout)
                return
            except NodeError as failure:
                failures.append(failure)
        raise KubewrightError(f"{stays}: {failures[0].log.strip() or failures[0].problem}")
