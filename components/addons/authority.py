"""The CA by which the CSI driver verifies Proxmox."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from kubewright.model.addons.csi import authority_file
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Proxmox


def read_authority(proxmox: Proxmox) -> str | None:
    """The certificates of `proxmox.caFile`, and no key that the file may hold beside them."""
    if not (file := authority_file(proxmox)):
        return None
    try:
        certificates = x509.load_pem_x509_certificates(Path(file).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        problem = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "holds no PEM certificate"
        fix = "use a copy of the host's /etc/pve/pve-root-ca.pem"
        raise ConfigError([f"proxmox.caFile: {file} {problem}; {fix}"]) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
