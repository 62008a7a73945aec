"""What an add-on's component would send to the cluster, with placeholders for its secrets."""

import json

from kubewright.model.addons import cilium, csi, metrics_server, objects, volcano
from kubewright.model.addons.values import Values
from kubewright.model.config.problems import pick, show
from kubewright.model.errors import KubewrightError
from kubewright.model.placeholders import PLACEHOLDER
from kubewright.model.plan import Cilium, Csi, Plan, Volcano
from kubewright.model.plan.addons import Manifests

CERTIFICATE, TOKEN = "<certificate>", "<token id>=<token secret>"
TLS = {"ca.crt": CERTIFICATE, "tls.crt": CERTIFICATE, "tls.key": "<key>"}


def render_addon(plan: Plan, name: str, show_secrets: bool = False) -> list[Values]:
    """The values of the release of this name, then the objects that go with it. Manifests are objects only."""
    releases = plan.addons.releases()
    if not (chart := releases.get(name)):
        raise KubewrightError(
            f"--addon: {show(name)} is not a release of this stack; {pick(name, [*releases], 'add it')}"
        )
    if isinstance(chart, Manifests):
        own = objects.namespace(plan.addons, chart.namespace)
        bodies = [chart.body(each) for each in (*chart.definitions, *chart.members)]
        made = (
            [own]
            if own and ("labels" in own["metadata"] or f"Namespace {chart.namespace}" not in chart.objects)
            else []
        )
        return list(json.loads(json.dumps(made + [each if show_secrets else _masked(each) for each in bodies])))
    values, leaves, others = chart.values, [], []
    if isinstance(chart, Cilium):
        values, others = cilium.values(plan, chart), cilium.load_balancer_objects(plan, chart)
        leaves = [*cilium.hubble_leaves(chart).values()]
    elif isinstance(chart, Csi) and plan.proxmox:
        authority = CERTIFICATE if csi.authority_file(plan.proxmox) else None
        values, others = csi.values(plan.proxmox, chart, TOKEN, authority), csi.storage_classes(chart)
        others[:0] = [csi.authority_config_map(chart, authority)] if authority else []
    elif isinstance(chart, Volcano):
        values, leaves, others = volcano.values(chart, CERTIFICATE), [volcano.leaf(chart)], volcano.queues(chart)
    elif name == "metrics-server":
        leaves = [leaf] if (leaf := metrics_server.leaf(chart)) else []
        values = metrics_server.values(chart, CERTIFICATE if leaves else None)
    secrets = [leaf.manifest(chart.namespace, TLS) for leaf in leaves]
    documents = [values, *filter(None, [objects.namespace(plan.addons, chart.namespace)]), *secrets, *others]
    return list(json.loads(json.dumps(documents)))  # plain, and with no shared part for YAML to make an alias of


def _masked(body: Values) -> Values:
    sections = ("data", "stringData") if (body["apiVersion"], body["kind"]) == ("v1", "Secret") else ()
    return body | {key: dict.fromkeys(body[key], PLACEHOLDER) for key in sections if isinstance(body.get(key), dict)}
