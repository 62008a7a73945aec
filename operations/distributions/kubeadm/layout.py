"""Where things are on a node. Existing clusters rely on these paths."""

from kubewright.operations.clients.ssh import PATH as SYSTEM_PATH
from kubewright.operations.distributions.linux_scripts import STATE

BUNDLES = "/opt/kubewright/kubernetes"  # VERSION/{bin,images/all,images/control-plane,etcd-tag}
BIN = f"{STATE}/bin"  # links to the kubeadm, kubelet and kubectl in use
PATH = f"{BIN}:{SYSTEM_PATH}"

# Made before a bootstrap, join or reset changes anything, and removed when it has finished.
INCOMPLETE = f"{STATE}/incomplete"
UPGRADING = f"{STATE}/upgrading"
RENEWING = f"{STATE}/renewing"
RESTORE = f"{STATE}/restore"
SNAPSHOT = f"{RESTORE}/snapshot.db"
ORIGIN = f"{STATE}/image"  # which image the machine was made from; those of release 0.1.0 lack it

CONFIGS = f"{STATE}/kubeadm"
API_NAMES = f"{CONFIGS}/api-names"  # those of `cluster.apiNames` that the certificate was issued for
DISCOVERY = f"{CONFIGS}/discovery.conf"

KUBERNETES = "/etc/kubernetes"
PKI = f"{KUBERNETES}/pki"
ENCRYPTION = f"{PKI}/encryption.yaml"  # kubeadm already mounts this folder into the API server
ETCD = "/var/lib/etcd"
CRI_SOCKET = "unix:///run/containerd/containerd.sock"
CONTAINERD = "/etc/containerd/config.toml"
MIRRORS = "/etc/containerd/certs.d"
