"""What a stack file needs installed. A bad file is refused here, before minutes go into installing."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kubewright.model.addons.values import lookup
from kubewright.model.errors import ConfigError
from kubewright.model.load import SealedConfigError, parse
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, BackendSpec
from kubewright.tools import node_image, project_files
from kubewright.tools.setup import versions
from kubewright.tools.setup.errors import SetupError

EVERY_STACKS_PLUGINS = ("command", "tls")


@dataclass(frozen=True)
class Needs:
    plugins: tuple[str, ...] = EVERY_STACKS_PLUGINS
    talos: bool = False
    node_image: str | None = None
    """The Kubernetes version of the Docker image, if the machines are containers."""
    talosctl: str = versions.TALOSCTL
    own_image: str | None = None
    """What loads the Docker image instead, for a distribution that has its own."""


def _needs(backend: BackendSpec, *, charts: bool, talos: bool, version: str | None) -> Needs:
    image = (version or node_image.VERSIONS[-1]) if backend.containers else None
    if image and image not in node_image.VERSIONS:
        offer = ", ".join(node_image.VERSIONS)
        raise ConfigError([f"cluster.kubernetesVersion: there is no Docker node image for {image}; use one of {offer}"])
    plugins = (*EVERY_STACKS_PLUGINS, *backend.plugins, *(["kubernetes"] if charts else []))
    return Needs(plugins, talos, image)


def _of_config(config: dict[str, Any], name: str) -> Needs:
    try:
        plan = parse(config, name)
    except SealedConfigError:
        # Only Pulumi can read the encrypted values, so install all that this back end could need.
        backend = next(each for each in BACKENDS.values() if f"kubewright:{each.name}" in config)
        return _needs(backend, charts=True, talos=not backend.containers, version=None)
    charts, talos = bool(plan.addons.releases()), "talosctl" in plan.distribution_spec.programs
    return _needs(plan.backend_spec, charts=charts, talos=talos, version=plan.kubernetes_version)


def _talos_version(config: dict[str, Any]) -> str:
    """From the file itself, since one with encrypted values gives no Plan."""
    given = lookup(config, "kubewright:cluster.talos.version")
    found = re.fullmatch(r"v?(\d+\.\d+\.\d+(-[a-z]+\.\d+)?)", str(given))
    return found[1] if found else versions.TALOSCTL


def _own_image(config: dict[str, Any]) -> str | None:
    spec = DISTRIBUTIONS.get(str(lookup(config, "kubewright:cluster.distribution")).strip().lower())
    return spec.node_image if spec else None


def stack_file(project: Path, name: str) -> Path:
    return project / project_files.project_of(project).stack_folder / f"Pulumi.{name}.yaml"


def of_stack(project: Path, name: str) -> Needs:
    if not (project / "Pulumi.yaml").exists():
        raise SetupError(f"there is no Pulumi.yaml in {project}; run set-up in your Pulumi project's folder")
    try:
        path = stack_file(project, name)
    except ConfigError as error:
        raise SetupError(str(error)) from None
    if not path.exists():
        others = sorted(file.stem.removeprefix("Pulumi.") for file in path.parent.glob("Pulumi.*.yaml"))
        choice = f", or choose one of {', '.join(others)}" if others else ""
        raise SetupError(f"there is no {path.name}; write it{choice}")
    try:
        config = project_files.read_config(path)
        return replace(_of_config(config, name), talosctl=_talos_version(config), own_image=_own_image(config))
    except ConfigError as error:
        raise SetupError(f"{path.name} is not valid:\n{error}") from None
