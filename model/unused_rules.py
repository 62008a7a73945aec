"""Settings that the stack's back end and distribution give nothing to act on."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubewright.model.config.stack import NAMESPACE
from kubewright.model.effects import Difference, differences
from kubewright.model.errors import Mistake
from kubewright.model.plan import Plan, Rollout
from kubewright.model.planner.draft import Draft
from kubewright.model.specs import DistributionSpec


def mistakes(plan: Plan) -> Iterator[Mistake]:
    for key, where, part in (*_downloads(plan), *_without_kubernetes(plan)):
        yield Mistake(f"{key}: has no effect {where}; remove it", (key.rpartition(".")[2], part))


def lacking(spec: DistributionSpec) -> str:
    return (
        f"with the distribution {spec.name}, which {'has no Kubernetes' if spec.clustered else 'makes machines only'}"
    )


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
    where, scheduled = lacking(plan.distribution_spec), plan.distribution_spec.clustered
    # Not by node, so that a pool which has them can still grow.
    for node in plan.nodes:
        if not scheduled:
            yield from ((plan.key(node, "labels"), where, label) for label in node.labels.items())
        elif node.is_control_plane:
            idle = node.labels.items() - {label for worker in plan.workers for label in worker.labels.items()}
            yield from ((plan.key(node, "labels"), "on a node that runs no jobs", label) for label in sorted(idle))
        yield from ((plan.key(node, "taints"), where, taint) for taint in node.taints)
    yield from (("cluster.registryMirrors", where, mirror) for mirror in plan.registry_mirrors.items())
    if not scheduled and plan.rollout.drain_timeout != Rollout().drain_timeout:
        yield "rollout.drainTimeout", where, plan.rollout.drain_timeout
    if not plan.backend_spec.takes("disks"):
        where = f"on {plan.backend} without Kubernetes, where a machine has no data disk and no claim"
        yield from (("rollout.allowDataLoss", where, name) for name in plan.rollout.allow_data_loss)


def tokens(plan: Plan, config: Mapping[str, Any]) -> Iterator[str]:
    """They are in no Plan, so no edit of one starts a run that could refuse it."""
    if config.get(f"{NAMESPACE}:proxmoxToken") and not plan.proxmox:
        yield f"proxmoxToken: has no effect on {plan.backend}; remove it"
    if config.get(f"{NAMESPACE}:csiToken") and not plan.addons.csi:
        yield "csiToken: has no effect on a cluster without addons.csi; remove it"


def is_idle(edit: Difference, plan: Plan) -> bool:
    """Every node must give `disk`, so it cannot be refused where it does nothing."""
    return plan.backend_spec.containers and edit.edit.key == "disk"


def idle_edits(old: Plan, new: Plan) -> Iterator[str]:
    if not new.backend_spec.containers:
        return
    pairs = ((was, node) for node in new.nodes if (was := old.node(node.name)))
    found = (each for was, node in pairs for each in differences(was, node, new, "update") if is_idle(each, new))
    for text in dict.fromkeys(each.text for each in found):
        yield f"{text}: has no effect on {new.backend}, where a container shares its host's disk"


def dropped(draft: Draft) -> dict[str, str] | None:
    """Kubernetes' settings that a stack without it was given."""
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
    problem = f"has no effect {lacking(plan.distribution_spec)}; remove it"
    return [f"{key}: {problem}" for key in given if before is not None and before.get(key) != given[key]]
