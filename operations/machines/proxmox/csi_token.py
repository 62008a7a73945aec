"""Whether a `csiToken` works. The driver itself reports ready with any token."""

from collections.abc import Iterator

from kubewright.model.run import Credentials, Job
from kubewright.operations.machines.proxmox.api import TOKEN_FORM, Api, ProxmoxError
from kubewright.operations.machines.proxmox.privileges import CSI_DRIVER
from kubewright.operations.reporting.findings import Finding

_SET = "run `pulumi config set --secret kubewright:csiToken`, or remove the key to have a token made"


def findings(job: Job) -> Iterator[Finding]:
    csi, token = job.plan.addons.csi, job.credentials.csi_token
    if not (csi and token and job.plan.proxmox):
        return
    if not TOKEN_FORM.fullmatch(token.strip()):
        yield Finding("csiToken: is not of the form USER@REALM!NAME=SECRET", _SET)
        return
    api = Api(job.plan.proxmox, Credentials(proxmox_token=token))
    blocking = not job.run.established  # a token that has expired must not hold up a repair
    storages = sorted({f"/storage/{kind.storage}" for kind in csi.storage_classes.values()})
    for path, family in [("/vms", "VM."), *((storage, "Datastore.") for storage in storages)]:
        try:
            held = api.privileges(path)
        except ProxmoxError as error:
            if error.status != 401:
                raise
            yield Finding(f"csiToken: Proxmox does not accept {api.token_id}", _SET, blocking)
            return
        if missing := [name for name in CSI_DRIVER if name.startswith(family) and name not in held]:
            yield Finding(
                f"csiToken: {api.token_id} lacks {', '.join(missing)} on {path}",
                "grant that to its user, and to the token itself if it has privilege separation",
                blocking and path != "/vms",  # it may have them on each VM, or through a pool
            )
