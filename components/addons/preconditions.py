"""What has to hold in the cluster just before the provider acts. Runs in hooks, so never in a preview."""

import base64
import gzip
import json
import ssl
import tempfile
import time
from typing import Any

import urllib3
import yaml

from kubewright.components.addons.values import Values
from kubewright.model.errors import KubewrightError

MARK = "Installed by Kubewright"  # a release's description starts with this


class Api:
    def __init__(self, kubeconfig: str) -> None:
        config = yaml.safe_load(kubeconfig)
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with tempfile.TemporaryFile() as file:  # `ssl` takes keys by path only; this file has no name to leave behind
            file.write(
                b"\n".join(base64.b64decode(user[key]) for key in ("client-certificate-data", "client-key-data"))
            )
            file.flush()
            context.load_cert_chain(f"/dev/fd/{file.fileno()}")
        self._server = cluster["server"].rstrip("/")
        self._pool = urllib3.PoolManager(
            ssl_context=context, timeout=urllib3.Timeout(connect=5, read=35), retries=False
        )

    def request(self, method: str, path: str, body: Values | None = None) -> tuple[int, Any]:
        """The status and the answer. No answer at all counts as 503."""
        try:
            response = self._pool.request(
                method,
                self._server + path,
                body=json.dumps(body) if body else None,
                headers={"Content-Type": "application/apply-patch+yaml"} if body else {},
            )
        except urllib3.exceptions.HTTPError as error:
            return 503, {"message": f"{self._server} does not answer ({type(error).__name__})"}
        try:
            return response.status, response.json()
        except ValueError:
            return response.status, {"message": response.data.decode(errors="replace").strip()}


def wait_until_accepted(api: Api, plural: str, manifest: Values, needs: str, timeout: float) -> None:
    """Wait for the CRD and the webhooks of a cluster-wide object, by trying it out.

    The provider gives a CRD half a minute, and fails at once on a webhook that is still starting.
    """
    name = manifest["metadata"]["name"]
    path = f"/apis/{manifest['apiVersion']}/{plural}/{name}?dryRun=All&force=true&fieldManager=kubewright"
    deadline = time.monotonic() + timeout
    while True:
        status, answer = api.request("PATCH", path, manifest)
        if status not in (404, 429) and status < 500:
            return  # a refusal is the provider's to report
        if time.monotonic() > deadline:
            reason = "its CRD is not registered" if status == 404 else answer.get("message", f"HTTP {status}")
            raise KubewrightError(
                f"{manifest['kind']} {name} was not accepted within {timeout:g} s: {reason}. "
                f"Check {needs}, then run `pulumi up` again; rollout.timeout sets the wait"
            )
        time.sleep(1)


def forget_unfinished(api: Api, release: str, namespace: str, creating: bool) -> None:
    """Drop Helm's records of what a killed run left, which would block the release for good. Its objects stay.

    Helm refuses to upgrade past a pending revision, and to install over a release that the state never heard of.
    A release that somebody else installed under this name keeps its records, and so still blocks ours.
    """
    path = f"/api/v1/namespaces/{namespace}/secrets"
    pending = "" if creating else ",status=pending-upgrade"
    status, answer = api.request("GET", f"{path}?labelSelector=owner=helm,name={release}{pending}")
    if status != 200:
        return  # the provider is about to meet the same fault, and to report it
    records = answer["items"]
    if creating and not all(_unfinished_or_ours(record) for record in records):
        return
    for record in records:
        api.request("DELETE", f"{path}/{record['metadata']['name']}")


def _unfinished_or_ours(record: Values) -> bool:
    info = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(record["data"]["release"]))))["info"]
    return info["status"] == "pending-install" or str(info.get("description")).startswith(MARK)
