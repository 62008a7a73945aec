"""The privileges that the token needs. The preflight and the table in docs/proxmox.md both come from here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.machines.proxmox.hardware import cards


@dataclass(frozen=True)
class Need:
    path: str  # with a {} for each storage, host, bridge or mapping
    privileges: tuple[str, ...]
    purpose: str
    instead: tuple[str, ...] = ()  # privileges on / that do as well


_CONFIG = ("CDROM", "CPU", "Cloudinit", "Disk", "HWType", "Memory", "Network", "Options")
# No guest agent is ever asked anything, so the names that differ between Proxmox 8 and 9 are not among these.
VMS = Need("/vms", ("VM.Allocate", "VM.Audit", *(f"VM.Config.{part}" for part in _CONFIG), "VM.PowerMgmt"), "VMs")
DISKS = Need("/storage/{}", ("Datastore.AllocateSpace", "Datastore.Audit"), "disks")
IMAGES = Need(
    "/storage/{}", ("Datastore.Allocate", "Datastore.AllocateTemplate", "Datastore.Audit"), "images and first-boot data"
)
BRIDGE = Need("/sdn/zones/{}", ("SDN.Use",), "network cards")
DOWNLOAD = Need("/nodes/{}", ("Sys.AccessNetwork",), "image downloads", instead=("Sys.Audit", "Sys.Modify"))
MEMORY = Need("/nodes/{}", ("Sys.Audit",), "the check of free memory")
MAPPING = Need("/mapping/pci/{}", ("Mapping.Use",), "`devices`")
STARTUP = Need("/", ("Sys.Modify",), "`vm.startupOrder`")
MIGRATE = Need("/vms", ("VM.Migrate",), "moving a node to another host")
POOL = Need("/pool/{}", ("Pool.Allocate", "Pool.Audit"), "`vm.pool`")
_OWN_CSI = "`addons.csi` without `csiToken`"
CSI = (
    Need("/", ("Permissions.Modify",), _OWN_CSI),
    Need("/access", ("Sys.Modify",), _OWN_CSI),
    Need("/access/groups", ("User.Modify",), _OWN_CSI),
    Need("/access/realm/pve", ("Realm.AllocateUser",), _OWN_CSI),
)

# What the CSI driver's own token gets.
CSI_DRIVER = ("Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit", "VM.Audit", "VM.Config.Disk")


def needs(job: Job, downloading: Sequence[Node], zones: dict[str, str], moving: bool) -> Iterator[tuple[str, Need]]:
    """Each path with what this stack needs on it. `zones` names the SDN zone of each bridge that is a VNet."""
    plan = job.plan
    assert plan.proxmox
    subjects: dict[Need, Iterable[str | None]] = {
        DISKS: {node.datastore for node in plan.nodes},
        IMAGES: {plan.proxmox.image_datastore},
        BRIDGE: {
            f"{zones.get(card.bridge, 'localnetwork')}/{card.bridge}" + (f"/{card.vlan}" if card.vlan else "")
            for node in plan.nodes
            for card in cards(plan, node)
        },
        DOWNLOAD: {node.host for node in downloading},
        MAPPING: {device.mapping for node in plan.nodes for device in node.devices},
        POOL: {pool for node in plan.nodes if (pool := plan.vm(node).pool)},
    }
    yield VMS.path, VMS
    if moving or plan.proxmox.maintenance:
        yield MIGRATE.path, MIGRATE
    for need, names in subjects.items():
        yield from ((need.path.format(name), need) for name in sorted(map(str, names)))
    if any(plan.vm(node).startup_order is not None for node in plan.nodes):
        yield STARTUP.path, STARTUP
    if plan.addons.csi and not job.credentials.csi_token:
        yield from ((need.path, need) for need in CSI)
