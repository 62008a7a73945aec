"""Image Factory names, computed offline. Boot image and installer come from one schematic and one platform."""

import hashlib
from collections.abc import Iterable
from typing import Any

from kubewright.model.plan import Image, NodeTalos


def _schematic(extensions: Iterable[str]) -> str:
    """The factory's canonical YAML. Its id is a hash of these bytes, and PyYAML indents lists another way."""
    lines = "".join(f"            - {name}\n" for name in extensions)
    if not lines:
        return "customization: {}\n"
    return f"customization:\n    systemExtensions:\n        officialExtensions:\n{lines}"


def system(factory: str, version: str, extensions: Iterable[str], patches: Iterable[Any]) -> tuple[NodeTalos, Image]:
    """A node's Talos, and the image that it boots from."""
    factory, extensions = factory.rstrip("/"), tuple(sorted(set(extensions)))
    schematic = _schematic(extensions)
    schematic_id = hashlib.sha256(schematic.encode()).hexdigest()
    talos = NodeTalos(
        version=version,
        extensions=extensions,
        patches=tuple(patches),
        schematic=schematic,
        schematic_id=schematic_id,
        # The default installer is the metal one, which ignores the cloud-init drive and so loses the static address.
        installer=f"{factory.split('://')[-1]}/nocloud-installer/{schematic_id}:v{version}",
    )
    return talos, Image(
        name=f"kubewright-talos-{version}-{schematic_id[:16]}.qcow2",
        url=f"{factory}/image/{schematic_id}/v{version}/nocloud-amd64.qcow2",
    )
