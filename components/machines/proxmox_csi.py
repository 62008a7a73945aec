"""A Proxmox user and token for the CSI driver, with the driver's privileges and no others."""

import pulumi_proxmoxve as pve
from pulumi import Output, ResourceHook, ResourceHookArgs, ResourceHookBinding, ResourceOptions

from kubewright.components.threads import in_thread
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError, segment
from kubewright.operations.machines.proxmox.privileges import CSI_DRIVER


def csi_identity(name: str, cluster_id: Output[str], api: Api, opts: ResourceOptions) -> Output[str]:
    """Return the token as `user@realm!name=value`."""

    def clearing(kind: str, path: str) -> ResourceOptions:
        """Delete what an interrupted run or a lost state left. The cluster's id in its name makes it ours."""

        async def clear(args: ResourceHookArgs) -> None:
            inputs = {key: segment(value) for key, value in (args.new_inputs or {}).items() if isinstance(value, str)}
            try:
                await in_thread(api.get, path.format(**inputs))
            except ProxmoxError as error:
                if error.status == 500:  # which is how Proxmox says that there is none
                    return
                raise
            await in_thread(api.call, "DELETE", path.format(**inputs))

        hooks = ResourceHookBinding(before_create=[ResourceHook(f"{name}-clear-csi-{kind}", clear)])
        return opts.merge(ResourceOptions(hooks=hooks, delete_before_replace=True))

    comment = f"CSI driver of the cluster {name}"
    own_name = Output.concat("kubewright-csi-", cluster_id)
    role = pve.RoleLegacy(
        f"{name}-csi", role_id=own_name, privileges=CSI_DRIVER, opts=clearing("role", "/access/roles/{roleId}")
    )
    user = pve.UserLegacy(
        f"{name}-csi",
        user_id=Output.concat(own_name, "@pve"),
        comment=comment,
        # A refresh copies the grant below into the user, and the next `up` would revoke it.
        opts=clearing("user", "/access/users/{userId}").merge(ResourceOptions(ignore_changes=["acls"])),
    )
    grant = pve.Acl(f"{name}-csi", path="/", role_id=role.role_id, user_id=user.user_id, propagate=True, opts=opts)
    token = pve.user.Token(
        f"{name}-csi",
        user_id=user.user_id,
        token_name="csi",
        comment=comment,
        privileges_separation=False,  # the user has nothing more to hold back
        opts=clearing("token", "/access/users/{userId}/token/{tokenName}").merge(ResourceOptions(depends_on=[grant])),
    )
    return Output.secret(token.value)
