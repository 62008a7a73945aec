"""What a cluster's things are called on a host. Stacks store these names, so none of them may change."""

import hashlib
import re

from kubewright.model.identity import Mark
from kubewright.model.plan import Disk, Plan

LOG_FOLDER = "/var/log/libvirt/qemu"  # the one place where both SELinux and AppArmor let libvirt write logs
POOL_FOLDER = "/var/lib/libvirt/images"  # likewise, for disks
SEED_SERIAL = "kubewright_seed"


def volume_prefix(mark: Mark) -> str:
    """The provider adopts any volume of the name that it wants, so a name belongs to one birth in one cluster."""
    return f"{mark.node}.{mark.cluster_id}.{mark.birth[:12]}."


def boot_volume(mark: Mark) -> str:
    return f"{volume_prefix(mark)}qcow2"


def data_volume(mark: Mark, disk: Disk) -> str:
    return f"{volume_prefix(mark)}{disk.name}.qcow2"


def seed_volume(mark: Mark) -> str:
    return f"{volume_prefix(mark)}iso"


def console_log(node: str) -> str:
    return f"{node}-console.log"


def network(plan: Plan, cluster_id: str) -> str:
    """Changes with the settings, none of which the provider can change in place."""
    net = plan.network
    settings = f"{net.subnet} {net.gateway} {net.subnet6} {net.gateway6} {net.mtu}"
    return f"{plan.name}.{cluster_id}.{hashlib.sha256(settings.encode()).hexdigest()[:6]}"


def is_network_of(plan: Plan, name: str) -> bool:
    """Whether `network` gave this name to a cluster that is called as the Plan's, whatever its id."""
    return re.fullmatch(rf"{re.escape(plan.name)}\.[0-9a-f]{{12}}\.[0-9a-f]{{6}}", name) is not None
