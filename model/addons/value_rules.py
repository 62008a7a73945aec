"""Helm values that contradict the cluster around them, or the objects that the stack makes beside a release."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from kubewright.model.addons import cilium, cilium_rules, csi, metrics_server, volcano
from kubewright.model.addons.objects import SYSTEM_NAMESPACES
from kubewright.model.addons.release_values import HiddenError, ReleaseValues
from kubewright.model.addons.values import Values, lookup
from kubewright.model.charts import BUILT_IN
from kubewright.model.errors import Mistake
from kubewright.model.plan import Chart, Csi, Plan, Volcano
from kubewright.model.words import either

_Check = Callable[[Plan, Any, ReleaseValues], Iterable[Mistake]]
_OURS = "the stack's"  # stands for a token or certificate
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_TLS_TYPES = ("metrics-server", "helm", "cert-manager", "existingSecret")
_OTHER_CNIS = ("antrea", "calico", "flannel", "kube-ovn", "tigera-operator")


def mistakes(plan: Plan) -> Iterator[Mistake]:
    for name, chart, merged, checks in _releases(plan):
        for check in checks if chart.values else ():
            with suppress(HiddenError):
                yield from check(plan, chart, ReleaseValues(BUILT_IN[name].key, merged))
    for name, chart in plan.addons.charts.items():
        yield from _rival(plan, name, chart)


def _releases(plan: Plan) -> Iterator[tuple[str, Chart, Values, Iterable[_Check]]]:
    addons = plan.addons
    if addons.cilium:
        yield "cilium", addons.cilium, cilium.values(plan, addons.cilium), cilium_rules.CHECKS
    if addons.csi and plan.proxmox:
        merged = csi.values(plan.proxmox, addons.csi, f"{_OURS}={_OURS}", None)
        yield "proxmox-csi", addons.csi, merged, (_csi_config, _csi_objects)
    if chart := addons.metrics_server:
        merged = metrics_server.values(chart, _OURS if metrics_server.leaf(chart) else None)
        yield "metrics-server", chart, merged, (_metrics_certificate, _metrics_kubelets)
    if addons.volcano:
        yield "volcano", addons.volcano, volcano.values(addons.volcano, _OURS), (_volcano,)


def _csi_config(plan: Plan, chart: Csi, values: ReleaseValues) -> Iterator[Mistake]:
    owner = values.get(path := "config.features.controllerVmID")
    if node := next((node for node in plan.nodes if str(node.vm_id) == str(owner)), None):
        yield values.wrong(path, f"is the id of {node.name}, whose removal would delete every volume; pick another")
    if values.get("existingConfigSecret"):
        if "config" in chart.values:
            yield values.wrong("existingConfigSecret", "leaves the values under `config` unread; remove one of the two")
        return
    clusters = [ReleaseValues("", each) for each in values.items("config.clusters") if isinstance(each, dict)]
    own = next((each.merged for each in clusters if str(each.get("region")) == chart.region), None)
    if own is None:
        problem = f"replaces the stack's list, and lacks the nodes' region {chart.region}"
        yield values.wrong("config.clusters", f"{problem}; remove it, and use proxmox.region")
    elif not own.get("url") or not own.keys() & {"token_id", "token_id_file", "username"}:
        problem = "replaces the stack's list, with its URL and token"
        yield values.wrong("config.clusters", f"{problem}; remove it, or give those too")


def _csi_objects(plan: Plan, chart: Csi, values: ReleaseValues) -> Iterator[Mistake]:
    if values.on("createNamespace") and chart.namespace not in SYSTEM_NAMESPACES:
        yield values.wrong("createNamespace", "clashes with the namespace that the stack makes; remove it")
    if str(values.get("node.kubeletDir", "/var/lib/kubelet")).rstrip("/") != "/var/lib/kubelet":
        yield values.wrong("node.kubeletDir", "is not the nodes' /var/lib/kubelet; remove it")
    defaults = sum(each.default for each in chart.storage_classes.values())
    for each in values.items("storageClass"):
        if (name := str(lookup(each, "name"))) in chart.storage_classes:
            yield values.wrong("storageClass", f"repeats addons.csi.storageClasses.{name}; keep one of the two")
        marks = lookup(each, "annotations")
        defaults += isinstance(marks, dict) and str(marks.get(_DEFAULT_CLASS)).lower() == "true"
    if defaults > 1:
        yield values.wrong("storageClass", "makes a second default class; keep one default")


def _metrics_certificate(plan: Plan, chart: Chart, values: ReleaseValues) -> Iterator[Mistake]:
    kind = values.get("tls.type", "metrics-server")
    bundle = lookup(values.merged, "apiService.caBundle")
    skip = "apiService.insecureSkipTLSVerify"
    if kind not in _TLS_TYPES:
        yield values.wrong("tls.type", f"is not a source of certificates; remove it, or use {either(_TLS_TYPES)}")
    elif not values.on("apiService.create", default=True):
        return
    elif values.on(skip, default=True):
        if kind == "helm" or (bundle and kind != "cert-manager"):
            yield values.wrong(skip, "is refused by Kubernetes beside the certificate's CA; set it to false")
    elif kind == "metrics-server":
        yield values.wrong(skip, "cannot verify the certificate that metrics-server makes itself; remove tls.type")
    elif metrics_server.leaf(chart):
        secret = "tls.existingSecret.name"
        if values.get(secret) == metrics_server.SECRET and bundle != _OURS:
            yield values.wrong("apiService.caBundle", f"is not the CA of the stack's certificate; give {secret} too")
        elif values.get(secret) != metrics_server.SECRET and bundle == _OURS:
            yield values.wrong(secret, "is not signed by the stack's CA; give apiService.caBundle too")


def _metrics_kubelets(plan: Plan, chart: Chart, values: ReleaseValues) -> Iterator[Mistake]:
    flags = str(values.items("defaultArgs") + values.items("args"))
    patches = str([node.talos.patches for node in plan.nodes if node.talos])
    signed = re.search("rotate-server-certificates|serverTLSBootstrap", patches)
    if not signed and not re.search("--kubelet-(insecure-tls|certificate-authority)", flags):
        problem = "drops --kubelet-insecure-tls, and kubelets sign their own certificates"
        yield values.wrong("defaultArgs", f"{problem}; put your flags under `args`")


def _volcano(plan: Plan, chart: Volcano, values: ReleaseValues) -> Iterator[Mistake]:
    if values.get(path := "basic.admission_secret_name") == "":
        yield values.wrong(path, "is empty, and the webhook needs the stack's certificate; remove it")
    path = "custom.admission_podLabels.certificate"
    if values.get(path) != lookup(volcano.values(chart.model_copy(update={"values": {}}), _OURS), path):
        yield values.wrong(path, "is how the stack restarts the webhook for a renewed certificate; leave it in place")


def _rival(plan: Plan, name: str, chart: Chart) -> Iterator[Mistake]:
    """A chart of the user's that makes the same cluster-wide objects as a built-in one."""
    key = f"addons.charts.{name}"
    published = chart.repo or "://" in chart.chart or chart.chart.endswith(".tgz")  # a folder's name says nothing
    title = re.sub(r"(-v?[0-9].*\.tgz|[:@].*)$", "", chart.chart.rpartition("/")[2]) if published else None
    if title in ("cilium", *_OTHER_CNIS) and plan.network.cni == "flannel":
        fix = "remove it, or set network.cni to none"
        yield Mistake(f"{key}: {title} clashes with Talos's own Flannel; {fix}", (name, title))
    for release, running in plan.addons.releases().items():
        if not (own := BUILT_IN.get(release)):
            continue
        off = "set network.cni to none" if release == "cilium" else f"turn {own.key} off"
        if title == own.config.model_fields["chart"].default or (release == "cilium" and title in _OTHER_CNIS):
            yield Mistake(f"{key}: {title} clashes with the built-in {release}; remove it, or {off}", (name, title))
        elif chart.values.get("fullnameOverride") == release and chart.namespace == running.namespace:
            problem = f"takes the names of the built-in {release}'s objects; pick another"
            yield Mistake(f"{key}.values.fullnameOverride: {problem}", (name, release))
