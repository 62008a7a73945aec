"""Keys that steer the run itself. Each function shows what a Job does where such a key matters."""

from types import SimpleNamespace

from kubewright.model.errors import KubewrightError
from kubewright.model.refusals import refusals
from kubewright.operations.distributions import distribution_for
from kubewright.operations.distributions.base import Presence
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.machines.proxmox.api import Api
from kubewright.operations.machines.proxmox.images import Store
from kubewright.operations.reporting import progress
from kubewright.operations.steps import rollout, volumes
from tests.keys.sent import NODE, Sshd
from tests.steps.world import Box, World


def _live(job):
    world = World()
    world.plan = job.plan
    live = world.live(job.run)
    live.job = job  # the gate's kubeconfig needs a real authority
    for node in job.plan.nodes:
        box = world.boxes[node.name] = Box(node, node.memory_mib, presence=Presence.MEMBER)
        box.version = node.kubernetes_version
        if job.plan.has_kubernetes:
            live.distribution.register(node)
            world.members |= {node.name: node.address} if node.is_control_plane else {}
    return world, live


def _listing(live, kind, items):
    others = live.kube.items
    live.kube.items = lambda path: items if path.startswith(f"/api/v1/{kind}") else others(path)


def _restarts(job, obstacle=lambda world, live: None):
    """What a rollout that restarts both workers does, and for how long by the simulated clock."""
    world, live = _live(job)
    for node in job.plan.workers:
        world.boxes[node.name].memory -= 1
    if not job.plan.has_kubernetes:
        world.require_harmless = lambda name: None
    obstacle(world, live)
    start = progress.time.monotonic()
    try:
        rollout.rollout(live)
    except KubewrightError:
        world.acts.append("stopped")
    return world.acts, progress.time.monotonic() - start


def restarts(job):
    return _restarts(job)


def restarts_with_the_second_locked(job):
    return _restarts(job, lambda world, live: world.locked.add("lab-work-2"))


def restarts_that_never_end(job):
    return _restarts(job, lambda world, live: setattr(live.hypervisor, "start", lambda node: None))


def restarts_with_a_stuck_pod(job):
    if job.plan.slurm:
        slurm = distribution_for(job)
        slurm.ssh = Sshd(None)
        return _restarts(job, lambda world, live: setattr(live.distribution, "drain", slurm.drain))
    pod = {"metadata": {"namespace": "a", "name": "a", "deletionTimestamp": "now"}}
    return _restarts(job, lambda world, live: _listing(live, "pods?fieldSelector=spec.nodeName", [pod]))


def removal_of_data(job):
    """The objections to removing a node that has the only copy of a volume, and any data disks that it can have."""
    plan, node = job.plan, job.plan.node(NODE)
    if not plan.has_kubernetes:
        disk = SimpleNamespace(name="a", size_gib=1, mount=None)
        had = node.model_copy(update={"disks": (disk,) if plan.backend_spec.takes("disks") else ()})
        rest = tuple(each for each in plan.nodes if each is not node)
        return refusals(plan.model_copy(update={"nodes": (*rest, had)}), plan.model_copy(update={"nodes": rest}))
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]}
    spec = {
        "local": {"path": "/a"},
        "claimRef": {"namespace": "a", "name": "a"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    live = _live(job)[1]
    _listing(live, "persistentvolumes", [{"metadata": {"name": "a"}, "spec": spec, "status": {"phase": "Bound"}}])
    try:
        return volumes.require_consent(live, [node])
    except KubewrightError as error:
        return str(error)


def next_upgrade(job):
    return job.plan.has_kubernetes and not job.plan.distribution_spec.own_os and Sshd("1.33.0").roll(job)


def proxmox_client(job):
    api = Api(job.plan.proxmox, job.credentials)
    context = api._pools[api.endpoint].conn_kw["ssl_context"]
    return api.endpoint, api._authorization, context.verify_mode, context.cert_store_stats()


def image_store(job):
    return Store(SimpleNamespace(settings=job.plan.proxmox), "pve1").storage


def libvirt_connections(job):
    return {name: host.uri for name, host in hypervisor_for(job).hosts.items()}
