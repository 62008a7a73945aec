"""A node's machine config: rendered and validated by talosctl, and read back for comparing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

import yaml

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, NodeTalos, Plan
from kubewright.model.run import Job
from kubewright.model.talos_patches.forms import is_operation, nested
from kubewright.model.templates import Source
from kubewright.operations.distributions.talos import json_patches
from kubewright.operations.distributions.talos.bundle import secrets_bundle
from kubewright.operations.distributions.talos.settings import Document, settings
from kubewright.operations.distributions.talos.talosctl import File, as_yaml, talosctl
from kubewright.operations.reporting.progress import hide

# Not the version that a node runs. A newer dialect brings new defaults, and so would change every running node.
DIALECT = (1, 12)
API_NAMES = "cluster.apiServer.certSANs"
KUBELET = "machine.kubelet.image"
KUBERNETES_IMAGES = (
    KUBELET,
    *(f"cluster.{part}.image" for part in ("apiServer", "controllerManager", "scheduler", "proxy")),
)


def talos_of(node: Node) -> NodeTalos:
    if node.talos is None:
        raise KubewrightError(f"{node.name} is not a Talos node")
    return node.talos


def minor(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


@dataclass(frozen=True)
class MachineConfig:
    text: str = field(repr=False)

    @cached_property
    def _parts(self) -> list[tuple[str, Document]]:
        # BaseLoader leaves every scalar a string; PyYAML and Go disagree on what some of them mean.
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        texts = re.split(r"^---\n", self.text, flags=re.MULTILINE)
        return [(text, document) for text in texts if (document := yaml.load(text, loader))]

    @cached_property
    def sections(self) -> Document:
        """`machine`, `cluster` and so on, and each further document under a key such as "LinkConfig net0"."""
        sections: Document = {}
        for _, document in self._parts:
            sections |= {_title(document): document} if "kind" in document else document
        return sections

    def at(self, path: str) -> Any:
        value: Any = self.sections
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def kubernetes_version(self) -> str:
        found = re.search(r":v(\d+\.\d+\.\d+)", self.at(KUBELET) or "")
        return found[1] if found else "unknown"

    def differences(self, other: "MachineConfig") -> list[str]:
        """Where they differ, as keys. Values stay out of it, because any of them may be a secret."""
        return sorted(_differences(self.sections, other.sections))

    def without(self, title: str) -> "MachineConfig":
        return MachineConfig("---\n".join(text for text, document in self._parts if _title(document) != title))

    def plus(self, document: Document) -> "MachineConfig":
        return MachineConfig(f"{self.text.rstrip()}\n---\n{yaml.safe_dump(document)}")

    def validate(self) -> None:
        talosctl(["validate", File(self.text, "--config="), "--mode=cloud", "--strict"])


def _title(document: Document) -> str:
    return f"{document.get('kind', '')} {document.get('name', '')}".strip()


def _differences(ours: Document, theirs: Document) -> Iterator[str]:
    for key in ours.keys() | theirs.keys():
        left, right = ours.get(key), theirs.get(key)
        if key in ("machine", "cluster") and left and right:
            yield from (f"{key}.{name}" for name in left.keys() | right.keys() if left.get(name) != right.get(name))
        elif left != right:
            yield key


def source(plan: Plan, node: Node) -> Source:
    """The arguments of `talosctl gen config`. Its flags and the settings come first, and the user's patches last."""
    flags = {
        "output-types": "controlplane" if node.is_control_plane else "worker",
        "talos-version": f"v{DIALECT[0]}.{DIALECT[1]}",
        "kubernetes-version": node.kubernetes_version or plan.kubernetes_version,
        "install-image": talos_of(node).installer,
        "install-disk": "/dev/vda",
    }
    base = {"name": plan.name, "endpoint": plan.endpoint or "", "flags": flags}
    return {"talosctl gen config": base, "settings": settings(plan, node), "patches": list(talos_of(node).patches)}


def render(job: Job, node: Node, versions_of: MachineConfig | None = None) -> MachineConfig:
    return generate(job.source(node, source), node, job.identity, versions_of)


def generate(given: Source, node: Node, identity: Identity, versions_of: MachineConfig | None = None) -> MachineConfig:
    """The same bytes each time. With `versions_of`, Kubernetes and the installer stay as that config has them."""
    base, patches = given["talosctl gen config"], list(given["patches"])
    if versions_of:
        paths = (*KUBERNETES_IMAGES, "machine.install.image")
        patches += [nested(path.split("."), image) for path in paths if (image := versions_of.at(path))]
    for document in given["settings"]:
        hide(document.get("password", ""))
    first = list(takewhile(lambda patch: not is_operation(patch), patches))
    arguments: list[str | File] = [
        *("gen", "config", base["name"], base["endpoint"]),
        File(as_yaml(secrets_bundle(identity)), "--with-secrets="),
        *(f"--{flag}={value}" for flag, value in base["flags"].items()),
        *("--with-docs=false", "--with-examples=false", "--output=-"),
        # Not --config-patch: it patches both roles' configs, and fails to delete a key that only one of them has.
        *(
            File(patch, f"--config-patch-{node.role}=@")
            for patch in (as_yaml(*given["settings"]), *map(as_yaml, first))
        ),
    ]
    return MachineConfig(json_patches.apply(talosctl(arguments), patches[len(first) :]))
