"""The scripts that make a node a member, and blank again."""

from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.distributions import linux_settings
from kubewright.operations.distributions.kubeadm import bridge, documents, vip
from kubewright.operations.distributions.kubeadm.layout import (
    API_NAMES,
    BIN,
    CONFIGS,
    CRI_SOCKET,
    DISCOVERY,
    ETCD,
    INCOMPLETE,
    KUBERNETES,
    RENEWING,
    UPGRADING,
)
from kubewright.operations.distributions.linux_scripts import LOCK, STATE, lines, write

USE_BINARIES = f"PATH={BIN}:$PATH"
CERTIFICATES = f"{CONFIGS}/certificates.yaml"

# Membership is read from Kubernetes' own files, so losing ours cannot make a control plane look blank.
_IS_MEMBER = f"{{ [ -e {ETCD}/member ] || [ -e {KUBERNETES}/kubelet.conf ]; }} && [ ! -e {INCOMPLETE} ]"
# CONFIGS outlives a `kubeadm reset` by hand, and so do the routes, the bridge and keepalived, which only `reset` ends.
PROBE = f"""\
exec 9>{LOCK}
if command -v flock >/dev/null && ! flock -ns 9; then busy=yes; else busy=; fi
if {_IS_MEMBER}; then echo member
elif [ -n "$busy" ]; then echo busy
elif [ -e {INCOMPLETE} ] || [ -e {CONFIGS} ]; then echo partial
else echo blank; fi"""
UNLESS_MEMBER = f"if {_IS_MEMBER}; then exit 0; fi"
MEMBER_QUESTION = f"if {_IS_MEMBER}; then echo yes; fi"

_BEGIN = f"touch {INCOMPLETE}\nsync {INCOMPLETE} {STATE}"
# Flushing first keeps a power cut from leaving a member whose files are empty.
_FINISH = f"""\
find {KUBERNETES} {STATE} /var/lib/kubelet/pki /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env -type f -exec sync {{}} +
rm {INCOMPLETE}
sync {STATE}"""


def init(plan: Plan, node: Node, given: Source, identity: Identity, etcd_tag: str, restore: str = "") -> str:
    """`restore` is a script that puts a snapshot's data in place."""
    config = f"{CONFIGS}/init.yaml"
    return lines(
        UNLESS_MEMBER,
        USE_BINARIES,
        _BEGIN,
        f"touch {vip.FOUNDING}\ntrap 'rm -f {vip.FOUNDING}' EXIT",
        _hold_vip(plan, node),
        _certificates(plan, given, identity),
        write(config, documents.init(given, etcd_tag, restoring=bool(restore)), "600"),
        f"kubeadm init phase preflight --config {config}" if restore else "",  # pulls the images
        restore,
        f"kubeadm init --config {config} --skip-token-print --skip-phases show-join-command",
        _FINISH,
    )


def join_cluster(plan: Plan, node: Node, given: Source, identity: Identity, token: str) -> str:
    config = f"{CONFIGS}/join.yaml"
    return lines(
        UNLESS_MEMBER,
        USE_BINARIES,
        _BEGIN,
        _certificates(plan, given, identity) if node.is_control_plane else "",
        f"trap 'rm -f {DISCOVERY}' EXIT",
        write(DISCOVERY, documents.discovery(plan, identity, token), "600"),
        write(config, documents.join(given)),
        # kubeadm makes it only on a control plane, and a kubelet without it logs an error every second.
        f"mkdir -p -m 700 {KUBERNETES}/manifests",
        f"kubeadm join --config {config}",
        _hold_vip(plan, node),
        _FINISH,
    )


def reset() -> str:
    """Not `kubeadm reset`, which would also change etcd's membership, unchecked."""
    return lines(
        USE_BINARIES,
        f"mkdir -p {STATE}",
        _BEGIN,
        vip.REMOVE,
        # With these, kubeadm would first spend minutes asking a cluster that no longer knows the node.
        f"rm -f {KUBERNETES}/admin.conf {KUBERNETES}/super-admin.conf",
        "if command -v kubeadm >/dev/null; then",
        "  systemctl start containerd",
        # It unmounts the pods' volumes before it deletes their folders, and stops if it cannot.
        f"  kubeadm reset phase cleanup-node --cri-socket {CRI_SOCKET} --cleanup-tmp-dir",
        "fi",
        bridge.REMOVE,
        f"rm -rf {ETCD}/member {ETCD}/restored {KUBERNETES}/kubelet.conf {CONFIGS} {UPGRADING} {RENEWING}",
        f"rm {INCOMPLETE}",
    )


def _hold_vip(plan: Plan, node: Node) -> str:
    return linux_settings.apply(vip.settings(plan, node), patient=False)


def note_names(plan: Plan) -> str:
    return write(API_NAMES, "".join(f"{name}\n" for name in plan.api_names))


def _certificates(plan: Plan, given: Source, identity: Identity) -> str:
    keys = documents.control_plane_keys(identity)
    return lines(
        *(write(path, text, "644" if path.endswith((".crt", ".pub")) else "600") for path, text in keys.items()),
        write(CERTIFICATES, documents.certificates(given), "600"),
        f"kubeadm init phase certs all --config {CERTIFICATES}",
        note_names(plan),
        f"rmdir {ETCD}/lost+found 2>/dev/null || true",  # on a data disk; kubeadm wants the folder empty
    )
