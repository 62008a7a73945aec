"""A Talos node's system and patches."""

from typing import Annotated, Any

from kubewright.model import edits
from kubewright.model.effects import Edit
from kubewright.model.plan.base import Frozen
from kubewright.model.talos_patches.forms import outcome
from kubewright.model.talos_patches.places import Places


class NodeTalos(Frozen):
    version: Annotated[str, Edit("upgrade", "cluster.talos.version", "Talos")]
    extensions: Annotated[tuple[str, ...], Edit("upgrade", "talos.extensions", show=edits.extensions)] = ()
    kernel_args: Annotated[tuple[str, ...], Edit("upgrade", "talos.kernelArgs", "kernel arguments", edits.CHANGED)] = ()
    patches: tuple[dict[str, Any], ...] = ()  # in the cascade's order
    written: Places = Places()  # where each patch was
    schematic: str  # the canonical YAML
    schematic_id: str
    installer: str

    def patched(self, key: str) -> Any:
        """The single value that the patches, in any form, leave at a dotted key; or None."""
        return outcome(self.patches).get(tuple(key.split(".")))
