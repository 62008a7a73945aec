"""The folders that span nodes: the users' shared one, and the controllers' state.

Between VMs they are NFS. A container can rely on no NFS in its host's kernel, so there they lie in a common volume.
"""

from shlex import quote

from kubewright.model.plan import Node, Plan
from kubewright.model.slurm_conf import STATE_FOLDER, Roster, section
from kubewright.model.specs import COMMON_VOLUME
from kubewright.operations.distributions.linux_scripts import STATE, lines, write
from kubewright.operations.distributions.slurm import software

AS_SLURM = 'setpriv --reuid slurm --regid "$(id -g slurm)" --clear-groups'  # an NFS server may not trust root
_EXPORTS = "/etc/exports.d/kubewright.exports"
_MOUNTED = f"{STATE}/slurm-shared"  # the path, and where it is from
_NFS = {"mount.nfs": "nfs-common"}


def _is_mounted(path: str, source: str = "") -> str:
    """Never looks at the folder itself, which hangs while its server is down."""
    return f"grep -qF {quote(f'{source} {path} ')} /proc/mounts"


def _bound(inner: str, path: str, mode: str) -> str:
    source = quote(COMMON_VOLUME + inner)
    return f"{_is_mounted(path)} || {{ mkdir -p -m {mode} {source}; mkdir -p {path}; mount --bind {source} {path}; }}"


def _from_server(source: str, path: str) -> str:
    mount = f"mkdir -p {path}; timeout 60 mount -t nfs -o hard,retry=0 {quote(source)} {path}"
    return f"{_is_mounted(path, source)} || {{ {mount}; }}"


def state_packages(plan: Plan, node: Node) -> str:
    return software.provide(node, _NFS) if node.is_control_plane and section(plan).state_share else ""


def mount_state(plan: Plan) -> str:
    share, folder = section(plan).state_share, STATE_FOLDER
    if plan.backend_spec.containers:
        mount = _bound("/state", folder, "700")
    else:
        mount = _from_server(share, folder) if share else f"mkdir -p -m 700 {folder}"
    return f"{mount}\n{AS_SLURM} test -w {folder} || chown slurm: {folder}"


def _source(plan: Plan, node: Node) -> str:
    """Empty where NFS has no part in it."""
    head, path = plan.control_planes[0], section(plan).shared
    return f"{head.address}:{path}" if path and not plan.backend_spec.containers and node.name != head.name else ""


def serves(plan: Plan, node: Node) -> bool:
    return bool(section(plan).shared) and not plan.backend_spec.containers and not _source(plan, node)


def mount_shared(plan: Plan, node: Node) -> str:
    if not (path := section(plan).shared):
        return ""
    if source := _source(plan, node):
        # A server that was made again has the same address, and none of the old handles.
        stale = f"case $(timeout 10 ls -d {path}/. 2>&1 || true) in *Stale*) umount -l {path} ;; esac"
        return lines(stale, _from_server(source, path))
    return f"mkdir -p -m 1777 {path}" if serves(plan, node) else _bound(f"/folders{path}", path, "1777")


def has_shared(plan: Plan, node: Node) -> str:
    """A command that fails where the node lacks the folder."""
    if serves(plan, node):
        return "systemctl -q is-active nfs-server"
    return _is_mounted(path, _source(plan, node)) if (path := section(plan).shared) else "true"


def prepare_shared(plan: Plan, node: Node, roster: Roster) -> str:
    """Export the folder or get ready to mount it, and let go of an earlier one. No file is deleted."""
    path, source = section(plan).shared, _source(plan, node)
    origin = f"{source} {plan.control_planes[0].birth}" if source else "volume"
    wanted = f"{path} {origin}" if path and not serves(plan, node) else ""
    release = f"""\
before=$(cat {_MOUNTED} 2>/dev/null || true)
if [ -n "$before" ] && [ "$before" != {quote(wanted)} ] && grep -qF " ${{before%% *}} " /proc/mounts; then
  umount -l "${{before%% *}}"
fi
{write(_MOUNTED, wanted)}"""
    if not serves(plan, node):
        unexport = f"if [ -e {_EXPORTS} ]; then rm {_EXPORTS}; exportfs -ra; fi"
        return lines(release, unexport, software.provide(node, _NFS) if source else "")
    # Root is trusted because, with the munge key, root on any node can already act as anyone.
    options = "rw,sync,no_subtree_check,no_root_squash"
    clients = " ".join(f"{each.address}({options})" for each in roster.hosts if each.name != node.name)
    return lines(
        release,
        software.provide(node, {"exportfs": "nfs-kernel-server"}),
        mount_shared(plan, node),
        write(_EXPORTS, f"{path} {clients}\n"),
        "systemctl -q enable --now nfs-server",
        "exportfs -ra",
    )
