"""The key `kubeadm`, at every level."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from kubewright.model.config.documents import Content, document
from kubewright.model.config.section import Section
from kubewright.model.config.values import Kind, Many
from kubewright.model.merge import Additive

Patch = Annotated[dict[str, Any], Kind("mapping", document, type=["object", "string"])]


class KubeadmConfig(Section):
    patches: Annotated[Many[Patch], AfterValidator(Additive)] = Field(
        (), description="Merged into kubeadm's or the kubelet's document of the same `kind`, in order."
    )
    files: dict[str, Content] = Field({}, description="Files on the node, by path: the content, or `@file`.")
