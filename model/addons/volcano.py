"""Volcano's values, admission certificate and queues."""

import hashlib

from kubewright.model.addons.objects import Leaf
from kubewright.model.addons.values import Values, lookup, placement
from kubewright.model.merge import merge
from kubewright.model.plan import Volcano

# The scheduler makes these itself, and the webhook refuses to delete them.
BUILT_IN_QUEUES = ("default", "root")


def leaf(volcano: Volcano) -> Leaf:
    """What the chart's hook would make, with new keys at every upgrade."""
    secret = lookup(volcano.values, "basic.admission_secret_name", "volcano-admission-secret")
    return Leaf.for_service(secret, "volcano-admission-service", volcano.namespace)


def values(volcano: Volcano, certificate: str) -> Values:
    own = {
        # The tag is pinned, and the default of Always keeps pods down whenever Docker Hub limits or is out of reach.
        "basic": {"image_pull_policy": "IfNotPresent"},
        # The webhook reads its certificate at start only, so a renewal has to restart it.
        "custom": {"admission_podLabels": {"certificate": "c" + hashlib.sha256(certificate.encode()).hexdigest()[:16]}},
    }
    return merge(own, placement(volcano, "custom.default_"), volcano.values)


def queues(volcano: Volcano) -> list[Values]:
    return [
        {
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "Queue",
            "metadata": {"name": name},
            "spec": {"weight": queue.weight, "reclaimable": queue.reclaimable}
            | ({"capability": queue.capability} if queue.capability else {}),
        }
        for name, queue in volcano.queues.items()
    ]
