"""The Proxmox CSI driver's values and StorageClasses."""

import hashlib

from kubewright.model.addons.values import Values, lookup, placement
from kubewright.model.merge import merge
from kubewright.model.plan import Csi, Proxmox

CA_CONFIG_MAP = "proxmox-ca"


def authority_file(proxmox: Proxmox) -> str | None:
    return None if proxmox.insecure else proxmox.ca_file


def values(proxmox: Proxmox, csi: Csi, token: str, authority: str | None) -> Values:
    token_id, _, token_secret = token.strip().rpartition("=")
    cluster = {
        "url": f"{proxmox.endpoint}/api2/json",
        "insecure": proxmox.insecure,
        "token_id": token_id,
        "token_secret": token_secret,
        "region": csi.region,
    }
    own: Values = {
        "fullnameOverride": "proxmox-csi",
        "config": {"clusters": [cluster]},
        "node": {"tolerations": [{"operator": "Exists"}]},  # pods on tainted nodes need volumes too
        **placement(csi, ""),
    }
    if not authority:
        return merge(own, csi.values)
    # The driver has no setting for a CA, but Go trusts every file in /etc/ssl/certs. It reads them once, at start.
    own["podAnnotations"] = {"checksum/ca": hashlib.sha256(authority.encode()).hexdigest()}
    merged = merge(own, csi.values)
    additions: dict[str, Values] = {
        "extraVolumes": {"configMap": {"name": CA_CONFIG_MAP}},
        "extraVolumeMounts": {"mountPath": "/etc/ssl/certs/proxmox-ca.crt", "subPath": "ca.crt", "readOnly": True},
    }
    return merged | {
        key: [*lookup(merged, key, []), {"name": CA_CONFIG_MAP, **item}] for key, item in additions.items()
    }


def authority_config_map(csi: Csi, authority: str) -> Values:
    metadata = {"name": CA_CONFIG_MAP, "namespace": csi.namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": authority}}


def storage_classes(csi: Csi) -> list[Values]:
    """Kept out of the release: their fields are immutable, so Helm would fail on an edit that Pulumi can make."""
    return [
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {
                "name": name,
                "annotations": {"storageclass.kubernetes.io/is-default-class": "true" if spec.default else "false"},
            },
            "provisioner": lookup(csi.values, "provisionerName", "csi.proxmox.sinextra.dev"),
            "parameters": {"storage": spec.storage, "csi.storage.k8s.io/fstype": spec.fstype, **spec.parameters},
            "reclaimPolicy": spec.reclaim_policy,
            "allowVolumeExpansion": True,
            # A volume on local storage has to be made on the host where its pod lands.
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        for name, spec in csi.storage_classes.items()
    ]
