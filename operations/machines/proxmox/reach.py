"""Whether the API stays within reach: of us at every URL, and of Pulumi's plugin."""

import os
import socket
import ssl
import sys
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from kubewright.model.dropped import of_kind
from kubewright.model.plan.proxmox import is_on
from kubewright.model.run import Job
from kubewright.operations.clients import plugins
from kubewright.operations.machines.proxmox.api import CA_VARIABLE, Api, ProxmoxError, tls_context
from kubewright.operations.reporting.findings import Finding

_SET_UP = "run `make setup` or `kubewright setup`"


def of_endpoints(api: Api, job: Job, hosts: Collection[str]) -> Iterator[Finding]:
    """`hosts` are those that the URL in use knows."""
    for endpoint in api.settings.endpoints:
        if endpoint == api.endpoint or is_on(endpoint, api.settings.maintenance):
            continue
        other = Api(api.settings.model_copy(update={"endpoint": endpoint, "more_endpoints": ()}), job.credentials)
        try:
            same = {row["node"] for row in other.get("/nodes")} == set(hosts)
        except ProxmoxError as error:
            yield Finding(f"proxmox.endpoint: {endpoint} cannot stand in: {error.problem}", error.fix, blocking=False)
            continue
        if not same:
            fix = "list only URLs of one cluster"
            yield Finding(f"proxmox.endpoint: {endpoint} and {api.endpoint} are of different Proxmox clusters", fix)


def of_plugin(api: Api, job: Job, moving: bool) -> Iterator[Finding]:
    """Set-up gives the plugin its escort. One that Pulumi or an earlier release installed has none."""
    escorted = not plugins.is_bare("proxmoxve")
    shedding = any(of_kind("disk", gone) for gone in job.run.dropped.values())
    if not escorted and (job.plan.lost_hosts or api.settings.more_endpoints or moving or shedding):
        yield Finding(
            "Pulumi's Proxmox plugin, as installed, copes with no second URL, move, lost host or removed disk",
            _SET_UP,
            blocking=shedding or bool(job.plan.lost_hosts) or api.endpoint != api.settings.endpoint,
        )
    on_linux = sys.platform == "linux"  # elsewhere Go asks only the system whom to trust
    if not api.settings.ca_file or (escorted and on_linux):
        return
    url = urlsplit(api.endpoint)
    try:
        context = tls_context(os.environ.get(CA_VARIABLE))
        with socket.create_connection((url.hostname, url.port or 443), timeout=10) as connection:
            context.wrap_socket(connection, server_hostname=url.hostname).close()
    except (ssl.SSLCertVerificationError, ProxmoxError):
        fix = _SET_UP if on_linux else "add that CA to this machine's trust store"
        yield Finding("Pulumi's Proxmox plugin, as it is installed, cannot be given proxmox.caFile", fix, on_linux)
    except OSError as error:
        yield Finding(f"{api.endpoint} stopped answering ({error})", "check the network")
