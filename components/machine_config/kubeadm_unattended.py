"""kubeadm's configuration for a machine that no step will reach."""

import hashlib
from copy import deepcopy
from typing import Any

import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from kubewright.model import cloud_init
from kubewright.model.identity import Identity
from kubewright.model.kubeadm_patches.merging import KUBELET, merged, of_kind
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.distributions.kubeadm import documents, layout

_FILE = f"{layout.KUBERNETES}/kubeadm.yaml"


def unattended(given: Source, plan: Plan, node: Node, identity: Identity) -> str:
    """Secret. All in one file, for a stock kubelet unit: the first control plane founds the cluster, the rest join."""
    given, digits = deepcopy(given), identity.derive("kubeadm/bootstrap-token", 11).hex()
    token = f"{digits[:6]}.{digits[6:]}"
    if node == plan.control_planes[0]:
        own, cluster, kubelet, *_ = found = given["init"]
        kubelet |= merged(kubelet, of_kind(node.kubeadm.patches if node.kubeadm else (), KUBELET))
        own["bootstrapTokens"] = [{"token": token, "ttl": "24h"}]
        cluster["apiServer"]["certSANs"] = given["certificates"]["apiServer"]
    else:
        own, *_ = found = [given["join"]]
        key = x509.load_pem_x509_certificate(identity.kubernetes.certificate.encode()).public_key()
        pin = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()
        trust = {"apiServerEndpoint": documents.api_endpoint(plan), "token": token, "caCertHashes": [f"sha256:{pin}"]}
        own["discovery"] = {"bootstrapToken": trust}
    own["nodeRegistration"] |= {
        "taints": given["kubelet"]["registerWithTaints"],
        "kubeletExtraArgs": [{"name": flag, "value": value} for flag, value in given["kubelet flags"].items()],
    }
    return yaml.safe_dump_all(found)


def users_cloud_config(plan: Plan, node: Node) -> dict[str, Any]:
    given = plan.cloud_config(node)
    keys = [*plan.ssh_keys, *given.get("ssh_authorized_keys", [])]
    return given | {"hostname": node.name} | ({"ssh_authorized_keys": keys} if keys else {})


def unattended_cloud_config(config: str, plan: Plan, node: Node, identity: Identity) -> str:
    """Secret. Runs kubeadm with `config`, after the user's commands, which may install it."""
    files = {_FILE: config} | (documents.control_plane_keys(identity) if node.is_control_plane else {})
    files |= node.kubeadm.files if node.kubeadm else {}
    written = [{"path": path, "content": text, "permissions": "0600"} for path, text in files.items()]
    verb = ["init", "--skip-token-print"] if node == plan.control_planes[0] else ["join"]
    whole = cloud_init.with_site(plan, users_cloud_config(plan, node))
    whole["write_files"] = [*(whole.get("write_files") or ()), *written]
    whole["runcmd"] = [*(whole.get("runcmd") or ()), ["kubeadm", *verb, "--config", _FILE]]
    return "#cloud-config\n" + yaml.safe_dump(whole)
