"""Settings that the stack's back end and distribution give nothing to act on."""

from collections.abc import Iterator

from kubewright.model.errors import Mistake
from kubewright.model.plan import Plan, Rollout
from kubewright.model.planner.draft import Draft


def mistakes(plan: Plan) -> Iterator[Mistake]:
    for key, where, part in (*_downloads(plan), *_without_kubernetes(plan)):
        yield Mistake(f"{key}: has no effect {where}; remove it", (key.rpartition(".")[2], part))


def _downloads(plan: Plan) -> Iterator[tuple[str, str, object]]:
    key, source, spec = "cluster.kubernetesDownloads", plan.kubernetes_downloads, plan.distribution_spec
    if source == Plan.model_fields["kubernetes_downloads"].default:
        return
    if spec.own_os or not spec.kubernetes:
        yield key, f"with the distribution {spec.name}", source
    elif plan.backend_spec.containers:
        yield key, f"on {plan.backend}, whose nodes get Kubernetes from the node image", source


def _without_kubernetes(plan: Plan) -> Iterator[tuple[str, str, object]]:
    if plan.has_kubernetes:
        return
    where = f"with the distribution {plan.distribution}, which makes machines only"
    # Not by node, so that a pool which has them can still grow.
    for node in plan.nodes:
        yield from ((plan.key(node, "labels"), where, label) for label in node.labels.items())
        yield from ((plan.key(node, "taints"), where, taint) for taint in node.taints)
    yield from (("cluster.registryMirrors", where, mirror) for mirror in plan.registry_mirrors.items())
    if plan.rollout.drain_timeout != Rollout().drain_timeout:
        yield "rollout.drainTimeout", where, plan.rollout.drain_timeout
    if not plan.backend_spec.takes("disks"):
        where = f"on {plan.backend} without Kubernetes, where a machine has no data disk and no claim"
        yield from (("rollout.allowDataLoss", where, name) for name in plan.rollout.allow_data_loss)


def dropped(draft: Draft) -> dict[str, str] | None:
    """Kubernetes' settings that a stack of machines only was given."""
    if draft.distribution.kubernetes:
        return None
    found = {}
    for name, keys in (
        ("cluster", ("kubernetes_version", "endpoint", "schedule_on_control_planes")),
        ("network", ("vip", "cni", "pods", "services", "node_mask")),
        ("proxmox", ("region",)),
    ):
        section = getattr(draft.config, name)
        for key in section.model_fields_set.intersection(keys) if section else ():
            value = getattr(section, key)
            text = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
            found[f"{name}.{type(section).model_fields[key].alias}"] = text
    return dict(sorted(found.items()))


def leftovers(plan: Plan, running: Plan | None = None) -> list[str]:
    """A file may keep them, to go back to a cluster by one line. With `running`, those that were edited."""
    given = plan.origins.unused or {}
    before = running.origins.unused if running else {}
    problem = f"has no effect with the distribution {plan.distribution}, which makes machines only; remove it"
    return [f"{key}: {problem}" for key in given if before is not None and before.get(key) != given[key]]
