"""The key `kubeadm`, at every level."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from kubewright.model.config.documents import Content
from kubewright.model.config.section import Section
from kubewright.model.config.values import Kind, Many, text
from kubewright.model.kubeadm_patches import reading
from kubewright.model.kubeadm_patches.owned import owner_of_file
from kubewright.model.merge import Additive


def _path(value: Any) -> str:
    path = text(value)
    if len(path) > 255 or not re.fullmatch(r"(/(?!\.\.?(/|$))[\w.@+:-]+){2,}", path, re.ASCII):
        raise ValueError("is not a file's path; give an absolute one in a folder, like /etc/kubernetes/audit.yaml")
    if fix := owner_of_file(path):
        raise ValueError(f"is not a place for your files; {fix}")
    return path


Patch = Annotated[reading.Entry, Kind("mapping or @file", reading.read, type=["object", "string"], verbatim=True)]


class KubeadmConfig(Section):
    patches: Annotated[Many[Patch], AfterValidator(Additive)] = Field(
        (), description="Merged into kubeadm's, the kubelet's or kube-proxy's document of the same `kind`, in order."
    )
    files: dict[Annotated[str, Kind("path", _path)], Content] = Field(
        {}, description="Files on the node, for root's eyes only, by path: the content, or `@file`."
    )
