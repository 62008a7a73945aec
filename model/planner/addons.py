"""The Helm releases."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from kubewright.model.charts import BUILT_IN
from kubewright.model.config.addons import ChartConfig, CiliumConfig, UserRelease
from kubewright.model.config.problems import pick, show
from kubewright.model.config.values import Sealed
from kubewright.model.plan import Addons, Chart, Cilium, Csi, Queue, StorageClass, Volcano
from kubewright.model.planner import manifests, proxmox
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.unused_rules import lacking


def problems(draft: Draft) -> Iterator[str]:
    for check in (_need_cluster, _cilium, _csi, _storage_classes, _queues, _order):
        yield from attempt(check, draft)
    for name, chart in attempt(lambda: draft.config.addons.charts.items()):
        yield from attempt(_source, name, chart)
    for name, (key, _) in attempt(lambda: _users(draft).items()):
        yield from _taken(key, name)
    yield from attempt(manifests.problems, draft)


def _users(draft: Draft) -> dict[str, tuple[str, UserRelease]]:
    """The user's releases by name, each with its key."""
    sections: dict[str, Mapping[str, UserRelease]]
    sections = {"charts": draft.config.addons.charts, "manifests": draft.config.addons.manifests}
    return {name: (f"addons.{key}.{name}", it) for key, section in sections.items() for name, it in section.items()}


def _need_cluster(draft: Draft) -> Iterator[str]:
    given = draft.config.addons
    wanted = given.charts or given.manifests or any(getattr(given, own.field) for own in BUILT_IN.values())
    if wanted and not (spec := draft.distribution).kubernetes:
        yield f"addons: cannot be installed {lacking(spec)}; remove them"


def _cilium(draft: Draft) -> Iterator[str]:
    if draft.config.addons.cilium and draft.config.network.cni != "cilium":
        yield f"addons.cilium: has no effect while network.cni is {draft.config.network.cni}; remove one of the two"


def _csi(draft: Draft) -> Iterator[str]:
    if draft.config.addons.csi and not draft.backend.takes("csi"):
        yield f"addons.csi: the Proxmox CSI does not work on {draft.backend.name}; remove it"


def _storage_classes(draft: Draft) -> Iterator[str]:
    if csi := draft.config.addons.csi:
        defaults = [name for name, each in csi.storage_classes.items() if each.default]
        if len(defaults) > 1:
            yield f"addons.csi.storageClasses: {' and '.join(defaults)} are each the default; keep it on one"


def _is_local(chart: str) -> bool:
    return "://" not in chart and (chart.startswith((".", "/", "~")) or chart.endswith(".tgz"))


def _source(name: str, given: ChartConfig) -> Iterator[str]:
    key, chart = f"addons.charts.{name}", given.chart or name
    if _is_local(chart) or isinstance(chart, Sealed):
        return
    if not given.repo and "://" not in chart:
        yield f"{key}.repo: is missing; say where {show(chart)} comes from, or start a local chart's path with ./"
    if not given.version and not chart.endswith(".tgz"):
        yield f"{key}.version: is missing; name the chart's version, so that it never changes by itself"


def _taken(key: str, name: str) -> Iterator[str]:
    if name in BUILT_IN or name.startswith("kubewright-"):
        yield f"{key}: is a name kept for built-in add-ons; use the add-on, or rename the release"


def _queues(draft: Draft) -> Iterator[str]:
    if (volcano := draft.config.addons.volcano) and "root" in volcano.queues:
        yield "addons.volcano.queues: root is Volcano's own queue; pick another name"


def _order(draft: Draft) -> Iterator[str]:
    given, users = draft.config.addons, _users(draft)
    releases = [name for name, own in BUILT_IN.items() if getattr(given, own.field)] + list(users)
    if draft.config.network.cni == "cilium" and "cilium" not in releases:
        releases.insert(0, "cilium")
    for key, release in users.values():
        for needed in release.depends_on:
            if needed not in releases:
                fix = pick(needed, releases, "name one, or remove it")
                yield f"{key}.dependsOn: {needed} is not a release of this stack; {fix}"
            elif release.stage == "network" and not (needed in users and users[needed][1].stage == "network"):
                yield f"{key}.dependsOn: {needed} is installed after the stage `network`; remove it, or the stage"
    try:
        TopologicalSorter({name: release.depends_on for name, (_, release) in users.items()}).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        yield f"{users[circle[0]][0]}.dependsOn: {' -> '.join(circle)} is a circle; remove one of its links"


def _placed(given: UserRelease) -> dict[str, Any]:
    return {"stage": given.stage, "privileged": given.privileged, "depends_on": tuple(sorted(set(given.depends_on)))}


def _chart(draft: Draft, name: str, given: ChartConfig) -> dict[str, Any]:
    repo, chart, version = given.repo, given.chart or name, given.version
    was = draft.previous.addons.releases().get(name) if draft.previous else None
    if name in BUILT_IN and was and "version" not in given.model_fields_set:
        version = was.version or version  # otherwise a new Kubewright would upgrade the chart
    if _is_local(chart) or chart.endswith(".tgz"):
        # An archive or folder is one version, and need not be the pinned one.
        repo, version = None, version if "version" in given.model_fields_set else None
    elif "://" in chart:
        repo = None
    elif repo and repo.startswith("oci://"):
        chart = f"{repo.rstrip('/')}/{chart}"
        repo = None
    return {
        "repo": repo,
        "chart": chart,
        "version": version,
        "namespace": given.namespace or name,
        "values": given.merged,
        "install_only": given.install_only,
    }


def _switched(values: dict[str, Any], feature: str, otherwise: bool) -> bool:
    """The user's values are merged last, so what the feature needs beside the chart follows them."""
    section = values.get(feature)
    enabled = section.get("enabled") if isinstance(section, dict) else None
    return otherwise if enabled is None else bool(enabled)


def build(draft: Draft) -> Addons:
    given = draft.config.addons
    found: dict[str, Any] = {}
    if draft.distribution.kubernetes and draft.config.network.cni == "cilium":
        cilium = given.cilium or CiliumConfig()
        chart = Cilium(
            **_chart(draft, "cilium", cilium),
            hubble=_switched(cilium.merged, "hubble", cilium.hubble),
            gateway_api=_switched(cilium.merged, "gatewayAPI", cilium.gateway_api),
            gateway_crds=cilium.gateway_crds,
        )
        was = draft.previous.addons.cilium if draft.previous else None
        known = not was or was.replaces_kube_proxy or was.beside_kube_proxy
        found["cilium"] = chart.model_copy(update={"beside_kube_proxy": known and not chart.replaces_kube_proxy})
    if given.csi:
        classes = {
            name: StorageClass(**dict(each) | {"parameters": dict(sorted(each.parameters.items()))})
            for name, each in sorted(given.csi.storage_classes.items())
        }
        found["csi"] = Csi(
            **_chart(draft, "proxmox-csi", given.csi), region=proxmox.region(draft), storage_classes=classes
        )
    if given.metrics_server:
        found["metrics_server"] = Chart(**_chart(draft, "metrics-server", given.metrics_server))
    if given.volcano:
        queues = {
            name: Queue(**dict(each) | {"capability": dict(sorted(each.capability.items()))})
            for name, each in sorted(given.volcano.queues.items())
        }
        found["volcano"] = Volcano(**_chart(draft, "volcano", given.volcano), queues=queues)
    charts = {name: Chart(**_chart(draft, name, each), **_placed(each)) for name, each in sorted(given.charts.items())}
    sets = {name: manifests.build(each, _placed(each)) for name, each in sorted(given.manifests.items())}
    return Addons(**found, charts=charts, manifests=sets)
