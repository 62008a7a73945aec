"""A cluster's add-ons, composed from the components."""

from typing import TYPE_CHECKING

from pulumi import Output, Resource, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machines.base import Backend

if TYPE_CHECKING:
    from kubewright.components.addons import Addons


def addons_for(context: ClusterContext, backend: Backend, parent: Resource) -> "Addons | None":
    plan, identity = context.plan, context.identity
    if identity.kubeconfig is None or not plan.addons.releases():
        return None
    from kubewright.components.addons import Addons  # the Kubernetes SDK is slow to import

    csi_token = None
    if plan.addons.csi:
        given = context.credentials.csi_token
        csi_token = Output.secret(given) if given else backend.csi_token(parent)
    opts = ResourceOptions(parent=parent, deleted_with=parent)  # destroy must not need the API
    secret = "kubewright:addons" in context.secret_keys
    return Addons(context.name, plan, identity.kubeconfig, identity.cluster_id, csi_token, secret, opts)
