"""One node, spelled out."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from kubewright.model import edits
from kubewright.model.cloud_config import as_meant
from kubewright.model.effects import Edit, arrow, just, keys
from kubewright.model.labels import CONTROL_PLANE
from kubewright.model.plan.base import Frozen, Role
from kubewright.model.plan.kubeadm import KUBEADM_EDITS, NodeKubeadm
from kubewright.model.plan.proxmox import Vm
from kubewright.model.plan.talos import NodeTalos
from kubewright.model.words import size


class Disk(Frozen):
    """A data disk. Its name is also its serial number, by which the guest finds it."""

    name: str
    size_gib: int
    mount: str | None = None


class Device(Frozen):
    """A PCI device: a resource mapping on Proxmox, a host address such as 0000:01:00.0 on libvirt."""

    mapping: str | None = None
    address: str | None = None


class Nic(Frozen):
    """A network card beyond the first."""

    bridge: str
    mac: str
    vlan: int | None = None
    mtu: int | None = None
    address: str | None = None  # with its prefix length


class Bandwidth(Frozen):
    inbound_mbit: int | None = None
    outbound_mbit: int | None = None


class Taint(Frozen):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


CONTROL_PLANE_TAINT = Taint(key=CONTROL_PLANE, effect="NoSchedule")


class Image(Frozen):
    """What a new machine boots from. Existing machines never follow it."""

    name: str  # a file name derived from the content, or from the path where there is no checksum
    url: str | None = None
    path: str | None = None  # as the user wrote it: relative to the project
    sha256: str | None = None
    preinstalled: bool = False


class Node(Frozen):
    name: str
    pool: str
    role: Annotated[Role, Edit("rebuild", "pools.NAME.role")]
    # its own, plus as much as its pool's was raised
    generation: Annotated[int, Edit("rebuild", "pools.NAME.nodes.NAME.generation", also="pools.NAME.generation")] = 1
    birth: str  # a digest of what the machine was made with; it is replaced when this differs
    born_with: dict[str, Any] | None = None  # the digest's facts that have changed in place since, as they were
    address: Annotated[str, Edit("rebuild", "pools.NAME.firstAddress", "address", also="pools.NAME.nodes.NAME.address")]
    address6: Annotated[
        str | None, Edit("rebuild", "pools.NAME.firstAddress6", "IPv6 address", also="pools.NAME.nodes.NAME.address6")
    ] = None
    mac: Annotated[str, Edit("rebuild", "pools.NAME.nodes.NAME.mac", "MAC address")]
    host: Annotated[
        str | None, Edit("rebuild", "pools.NAME.nodes.NAME.host", note="or a pool's `hosts` that drop it")
    ] = None
    home: str | None = None  # the host that it returns to after maintenance
    vm_id: Annotated[
        int | None, Edit("rebuild", "pools.NAME.firstVmId", "VM id", also="pools.NAME.nodes.NAME.vmId")
    ] = None
    given_vm_id: int | None = None  # the id that the file gives, where a lost host still has that one
    datastore: Annotated[str | None, Edit("migrate", "datastore")] = None
    cpu: Annotated[int, Edit("restart", "cpu")]
    memory_mib: Annotated[int, Edit("restart", "memory", show=arrow(size))]
    disk_gib: Annotated[int, Edit("update", "disk", show=arrow("{}Gi".format))]
    disks: Annotated[
        tuple[Disk, ...],
        Edit("update", "disks", "new data disk", edits.added, of=edits.disks, note="a new one"),
        Edit(
            "restart",
            "disks",
            "mounted at boot:",
            edits.added,
            of=edits.mounted_at_boot,
            note="a new one that Talos mounts outside /var/mnt",
        ),
        Edit("restart", "disks", "deletes the data disk", edits.dropped, of=edits.disks, note="a removal"),
        Edit(
            "restart",
            "disks.NAME.mount",
            "mount of the disk",
            edits.each_kept,
            of=lambda node: {it.name: it.mount for it in node.disks},
        ),
        Edit(
            "update",
            "disks.NAME.size",
            "disk",
            edits.growth,
            of=lambda node: {it.name: it.size_gib for it in node.disks},
        ),
    ] = ()
    devices: Annotated[tuple[Device, ...], Edit("restart", "devices", show=edits.devices)] = ()
    nics: Annotated[
        tuple[Nic, ...],
        Edit("update", "nics", "new network card", edits.added, of=edits.cards, note="a new one"),
        Edit("restart", "nics", "removes the network card", edits.dropped, of=edits.cards, note="a removal"),
        edits.card("bridge", "bridge", "bridge"),
        edits.card("vlan", "vlan", "VLAN"),
        edits.card("mtu", "mtu", "MTU"),
        edits.card("firstAddress", "address", "address"),
    ] = ()
    bandwidth: Annotated[Bandwidth | None, Edit("update", "bandwidth", "bandwidth limits", just())] = None
    # the user's, with region and zone on Proxmox
    labels: Annotated[dict[str, str], Edit("update", "labels", show=keys)] = {}
    # the user's, with the control-plane taint where there are workers
    taints: Annotated[tuple[Taint, ...], Edit("update", "taints", show=edits.taints)] = ()
    provider_id: str | None = None
    # without the "v"
    kubernetes_version: Annotated[str | None, Edit("upgrade", "cluster.kubernetesVersion", "Kubernetes")] = None
    # None on Docker
    image: Annotated[Image | None, Edit("new machines only", "image", show=just(), of=edits.chosen_image)] = None
    vm: Vm | None = None  # where it differs from `Plan.proxmox`; ask `Plan.vm`
    # where it differs from the Plan's; ask `Plan.cloud_config`
    cloud_init: Annotated[dict[str, Any], AfterValidator(as_meant)] | None = None
    kubeadm: Annotated[NodeKubeadm | None, *KUBEADM_EDITS] = None
    talos: Annotated[
        NodeTalos | None,
        edits.patches("update", "those that Talos applies live"),
        edits.patches(
            "restart",
            "the others, such as `machine.env`, CAs and registry logins, "
            "and a control plane's for etcd, the API server and the scheduler",
        ),
    ] = None

    @property
    def is_control_plane(self) -> bool:
        return self.role == "control-plane"

    def takes_pods(self, tolerated: str | None = None) -> bool:
        """Whether a pod may be scheduled here that tolerates at most the taint with this key."""
        return all(taint.key == tolerated or taint.effect == "PreferNoSchedule" for taint in self.taints)

    def disks_lost_to(self, later: "Node | None") -> tuple[Disk, ...]:
        """The data disks that go when this node becomes that one, or is removed."""
        kept = {disk.name for disk in later.disks} if later and later.birth == self.birth else ()
        return tuple(disk for disk in self.disks if disk.name not in kept)

    def exclusive(self) -> Iterator[tuple[str, str]]:
        """What no other node may have, in words, each after the setting that gives it."""
        for key, what, value in (
            ("firstAddress", "address", self.address),
            ("firstAddress6", "address", self.address6),
            ("firstVmId", "VM id", self.vm_id),
            (f"nodes.{self.name}.mac", "MAC address", self.mac),
            *(("nics", "address", nic.address) for nic in self.nics),
            *(("devices", "device", f"{each.address} of {self.host}") for each in self.devices if each.address),
        ):
            if value:
                yield key, f"the {what} {value}"
