"""Image Factory names, computed offline. Boot image and installer come from one schematic and one platform."""

import hashlib
from collections.abc import Iterable

from kubewright.model.plan import Image


def schematic(extensions: Iterable[str]) -> str:
    """The factory's canonical YAML. Its id is a hash of these bytes, and PyYAML indents lists another way."""
    lines = "".join(f"            - {name}\n" for name in sorted(set(extensions)))
    if not lines:
        return "customization: {}\n"
    return f"customization:\n    systemExtensions:\n        officialExtensions:\n{lines}"


def schematic_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def installer(factory: str, schematic_id: str, version: str) -> str:
    # The default installer is the metal one, which ignores the cloud-init drive and so loses the static address.
    return f"{factory.split('://')[-1]}/nocloud-installer/{schematic_id}:v{version}"


def boot_image(factory: str, schematic_id: str, version: str) -> Image:
    return Image(
        name=f"kubewright-talos-{version}-{schematic_id[:16]}.qcow2",
        url=f"{factory}/image/{schematic_id}/v{version}/nocloud-amd64.qcow2",
    )
