"""What a stack file needs installed."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from kubewright.tools.setup import versions
from kubewright.tools.setup.errors import SetupError


@dataclass(frozen=True)
class Needs:
    plugins: tuple[str, ...] = ("command", "tls")
    talos: bool = False
    docker: bool = False
    kubernetes_version: str = versions.KUBECTL


def of_stack(project: Path, name: str) -> Needs:
    path = project / f"Pulumi.{name}.yaml"
    if not path.exists():
        raise SetupError(f"there is no {path.name}")
    config = {key.partition(":")[2]: value for key, value in yaml.safe_load(path.read_text())["config"].items()}
    cluster = config["cluster"]
    charts = config.get("addons") or config["network"].get("cni", "cilium") == "cilium"
    extra = {"kubernetes": charts, "proxmoxve": "proxmox" in config, "libvirt": "libvirt" in config}
    return Needs(
        plugins=("command", "tls", *(name for name in extra if extra[name])),
        talos=cluster["distribution"] == "talos",
        docker="docker" in config,
        kubernetes_version=cluster.get("kubernetesVersion", versions.KUBECTL),
    )
