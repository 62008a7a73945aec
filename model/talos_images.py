"""Image Factory names, computed offline. Boot image and installer come from one schematic and one platform."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from kubewright.model.plan import Image, NodeTalos
from kubewright.model.talos_patches.places import Placed, Places


def _schematic(extensions: Iterable[str], kernel_args: Iterable[str]) -> str:
    """The factory's canonical YAML. Its id is a hash of these bytes, and PyYAML indents lists another way."""
    body = ""
    if lines := "".join(f"        - {argument}\n" for argument in kernel_args):
        body += f"    extraKernelArgs:\n{lines}"
    if lines := "".join(f"            - {name}\n" for name in extensions):
        body += f"    systemExtensions:\n        officialExtensions:\n{lines}"
    return f"customization:\n{body}" if body else "customization: {}\n"


def system(
    factory: str, version: str, extensions: Iterable[str], patches: Iterable[Any], kernel_args: Sequence[str] = ()
) -> tuple[NodeTalos, Image]:
    """A node's Talos, and the image that it boots from."""
    factory, extensions = factory.rstrip("/"), tuple(sorted(set(extensions)))
    schematic = _schematic(extensions, kernel_args)
    schematic_id = hashlib.sha256(schematic.encode()).hexdigest()
    patches = tuple(patches)
    talos = NodeTalos(
        version=version,
        extensions=extensions,
        kernel_args=tuple(kernel_args),
        patches=patches,
        written=Places(tuple(each.place for each in patches if isinstance(each, Placed))),
        schematic=schematic,
        schematic_id=schematic_id,
        # The default installer is the metal one, which ignores the cloud-init drive and so loses the static address.
        installer=f"{factory.split('://')[-1]}/nocloud-installer/{schematic_id}:v{version}",
    )
    return talos, Image(
        name=f"kubewright-talos-{version}-{schematic_id[:16]}.qcow2",
        url=f"{factory}/image/{schematic_id}/v{version}/nocloud-amd64.qcow2",
    )
