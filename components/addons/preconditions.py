"""What has to hold in the cluster just before the provider acts. Runs in hooks, so never in a preview."""

import base64
import gzip
import json
import time

from kubewright.components.addons.api import Api
from kubewright.model.addons.values import Values
from kubewright.model.errors import KubewrightError
from kubewright.model.words import some
from kubewright.operations.clients.https import Refused, Unavailable

MARK = "Installed by Kubewright"  # a release's description starts with this
_RELEASE_NAME = "meta.helm.sh/release-name"


def wait_until_accepted(api: Api, plural: str, manifest: Values, needs: str, timeout: float) -> None:
    """Wait for the CRD and the webhooks of a cluster-wide object, by trying it out.

    The provider gives a CRD half a minute, and fails at once on a webhook that is still starting.
    """
    name = manifest["metadata"]["name"]
    path = f"/apis/{manifest['apiVersion']}/{plural}/{name}?dryRun=All&force=true&fieldManager=kubewright"
    deadline = time.monotonic() + timeout
    while True:
        try:
            api.request("PATCH", path, manifest)
            return
        except Unavailable as error:
            reason = str(error)
        except Refused as error:
            if error.status != 404:
                return  # the provider is about to be refused too, and to report it
            reason = "its CRD is not registered"
        if time.monotonic() > deadline:
            raise KubewrightError(
                f"{manifest['kind']} {name} was not accepted within {timeout:g} s: {reason}. "
                f"Check {needs}, then run `pulumi up` again; rollout.timeout sets the wait"
            )
        time.sleep(1)


def wait_until_uninstalled(api: Api, release: str, timeout: float) -> None:
    """An uninstall returns while its CRDs are still going, and Helm refuses to install over those."""
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?labelSelector=app.kubernetes.io/managed-by=Helm"
    deadline = time.monotonic() + timeout
    while going := [
        metadata["name"]
        for metadata in (item["metadata"] for item in api.request("GET", path)["items"])
        if "deletionTimestamp" in metadata and metadata.get("annotations", {}).get(_RELEASE_NAME) == release
    ]:
        if time.monotonic() > deadline:
            raise KubewrightError(
                f"the CRDs {some(going)} of the release {release} are still being deleted after {timeout:g} s. "
                "Remove the finalizers of their objects, then run `pulumi up` again"
            )
        time.sleep(1)


def forget_unfinished(api: Api, release: str, namespace: str, creating: bool) -> None:
    """Drop Helm's records of what a killed run left, which would block the release for good. Its objects stay.

    Helm refuses to upgrade past a pending revision, and to install over a release that the state never heard of.
    """
    path = f"/api/v1/namespaces/{namespace}/secrets"
    pending = "" if creating else ",status=pending-upgrade"
    records = api.request("GET", f"{path}?labelSelector=owner=helm,name={release}{pending}")["items"]
    if creating and not all(_unfinished_or_ours(record) for record in records):
        raise KubewrightError(
            f"the Helm release {namespace}/{release} exists, and this stack did not install it. "
            f"Remove it with `helm -n {namespace} uninstall {release}`, or take it out of `addons`"
        )
    for record in records:
        api.request("DELETE", f"{path}/{record['metadata']['name']}")


def _unfinished_or_ours(record: Values) -> bool:
    info = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(record["data"]["release"]))))["info"]
    return info["status"] == "pending-install" or str(info.get("description")).startswith(MARK)
