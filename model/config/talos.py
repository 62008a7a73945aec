"""The key `talos`, at every level."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from kubewright.model.config import addresses as net
from kubewright.model.config import talos_patches
from kubewright.model.config.section import Section
from kubewright.model.config.values import Kind, Many, Version, text
from kubewright.model.merge import Additive


def _extension(value: Any) -> str:
    if not re.fullmatch(r"([a-z0-9][a-z0-9-]*/)?[a-z0-9][a-z0-9._-]*", text(value)):
        raise ValueError("is not an extension's name; write it like iscsi-tools or siderolabs/iscsi-tools")
    return str(value) if "/" in str(value) else f"siderolabs/{value}"


# What the factory's YAML writes without quotes, so that the schematic's id can be computed here.
_KERNEL_ARG = r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)-?[A-Za-z][A-Za-z0-9_.-]*(=[!#-~]*(?<!:))?"
_OWN_KERNEL_ARGS = {
    "talos.platform": "would make Talos ignore the drive that holds its address; remove it",
    "talos.config": "would replace the machine config; use talos.patches",
    "talos.hostname": "would rename the node; its name comes from cluster.name and its pool's, or from `nodes`",
    "talos.experimental.wipe": "would wipe the node at every boot; remove it",
    "ip": "would replace the node's address; use its pool's firstAddress, or its own address",
}


def _kernel_arg(value: Any) -> str:
    if not re.fullmatch(_KERNEL_ARG, argument := text(value)):
        raise ValueError("is not one kernel argument; list each by itself, like iommu=pt, with no space or quote")
    name = argument.partition("=")[0]
    if name in ("-pti", "-slab_nomerge"):
        raise ValueError("takes away an argument that Talos requires as it boots; remove it")
    if problem := _OWN_KERNEL_ARGS.get(name.removeprefix("-")):
        raise ValueError(problem)
    return argument


Extension = Annotated[str, Kind("name", _extension)]
KernelArg = Annotated[str, Kind("argument", _kernel_arg)]
Patch = Annotated[Any, Kind("patch or @file", talos_patches.entry, verbatim=True, type=["object", "string", "array"])]


class TalosConfig(Section):
    extensions: Annotated[Many[Extension], AfterValidator(Additive)] = Field(
        (), description="Image Factory system extensions, such as `iscsi-tools`."
    )
    kernel_args: Annotated[Many[KernelArg], AfterValidator(Additive)] = Field(
        (), description="More kernel arguments, such as `iommu=pt`, in order. `-NAME` removes one of Talos's own."
    )
    patches: Annotated[Many[Patch], AfterValidator(talos_patches.flatten)] = Field(
        (),
        description="Merge patches and JSON patches for the machine config, in order: each in place, or `@file`.",
    )


class ClusterTalos(TalosConfig):
    version: Version = Field(description="The Talos version, such as 1.12.6. Nodes follow it in place, one at a time.")
    factory: Annotated[str, net.url("https", "http", example="https://factory.talos.dev")] = Field(
        "https://factory.talos.dev", description="The Image Factory that serves boot images and installers."
    )
