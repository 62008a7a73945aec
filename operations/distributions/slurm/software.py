"""Getting the OS's packages onto a node."""

from collections.abc import Mapping

from kubewright.model.plan import Node
from kubewright.operations.distributions.linux_scripts import APT_INSTALL, lines

_LACKING = """\
if [ -n "$packages" ]; then
  echo "the image is said to be preinstalled, and lacks$packages; add that to it, or remove preinstalled" >&2
  exit 1
fi"""


def daemon(node: Node) -> str:
    return "slurmctld" if node.is_control_plane else "slurmd"


def provide(node: Node, packages: Mapping[str, str]) -> str:
    """Install what is missing, unless the image is to have it all. `packages` are by a program that each holds."""
    missing = (f'command -v {name} >/dev/null || packages="$packages {it}"' for name, it in packages.items())
    return lines("packages=", *missing, _LACKING if node.image and node.image.preinstalled else APT_INSTALL)


def install(node: Node) -> str:
    return provide(node, {daemon(node): daemon(node), "scontrol": "slurm-client", "munged": "munge"})
