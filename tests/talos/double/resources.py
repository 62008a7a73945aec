"""The resources behind `talosctl get`."""

import json

from grpc import StatusCode

from tests.talos.double import manifests
from tests.talos.double.disk import EPHEMERAL_START, GIB, MIB, SYSTEM_PARTITIONS
from tests.talos.double.service import Refusal
from tests.talos.double.specs import Versioned

DEFINITIONS = "ResourceDefinitions.meta.cosi.dev"


def machine_configs(machine):
    if not machine.config:
        raise Refusal(StatusCode.PERMISSION_DENIED, "not authorized")
    return {"persistent": machine.disk.config.read_text(), "v1alpha1": machine.config.text}


def machine_status(machine):
    registered = machine.kubelet and machine.kubelet.ready
    unmet = [] if registered else [{"name": "nodeReady", "reason": f'node "{machine.name}" is not ready'}]
    return {"machine": {"stage": machine.stage, "status": {"ready": not unmet, "unmetConditions": unmet}}}


def extensions(machine):
    return {"0": {"image": "0.sqsh", "metadata": {"name": "schematic", "version": machine.system["schematic"]}}}


def links(machine):
    macs = [machine.hardware["mac"].lower(), *machine.disk.load("hardware")["cards"]]
    found = {f"eth{number}": {"hardwareAddr": mac, "permanentAddr": mac} for number, mac in enumerate(macs)}
    return found | {"lo": {"hardwareAddr": "00:00:00:00:00:00", "permanentAddr": ""}}


def addresses(machine):
    vip = machine.control_plane and machine.control_plane.vip.held
    held = [("eth0", each) for each in machine.hardware["addresses"] + ([f"{vip}/32"] if vip else [])]
    for number, mac in enumerate(machine.disk.load("hardware")["cards"] if machine.config else (), 1):
        held += [(f"eth{number}", each) for each in machine.config.addresses(mac)]
    return {f"{link}/{address}": {"address": address} for link, address in held}


def disks(machine):
    """With no `serial`, which Talos leaves empty for some of QEMU's."""
    return {
        name: {"symlinks": [f"/dev/disk/by-id/virtio-{disk['serial']}"]} if disk["serial"] else {}
        for name, disk in machine.disk.load("hardware")["disks"].items()
    }


def volume_statuses(machine):
    made, full = machine.disk.load("partitions"), machine.disk.fault("full").exists()
    failed = {"phase": "failed", "errorMessage": "no disks matched for volume"}
    labels = [f"u-{each['name']}" for each in machine.config.of_kind("UserVolumeConfig")]
    return {label: {"phase": "ready"} if label in made and not full else failed for label in labels}


def volumes(machine):
    present = machine.disk.load("hardware")["disks"]
    found = {name: {"type": "disk", "size": disk["size"] * GIB} for name, disk in present.items()}

    def add(label, parent, index, offset, size):
        place = {"parent": parent, "offset": offset, "size": size, "partition_index": index}
        found[f"{parent}{index}"] = {"type": "partition", "partition_label": label, **place}

    for label, (index, start, size) in SYSTEM_PARTITIONS[machine.hardware["firmware"]].items():
        add(label, "vda", index, start * MIB, size * MIB)
    for label, (parent, size) in machine.disk.load("partitions").items():
        index = next(number for number in range(1, 9) if f"{parent}{number}" not in found)
        add(label, parent, index, EPHEMERAL_START if label == "EPHEMERAL" else MIB, size)
    return found


def services(machine):
    """One that does not run has no resource."""
    found = {"apid": Versioned(_health(True))} | ({"cri": Versioned(_health(True))} if machine.mounted else {})
    if machine.kubelet and (started := machine.kubelet.started):
        found["kubelet"] = Versioned(_health(machine.kubelet.healthy or None), created=started)
    if machine.control_plane and machine.control_plane.etcd.running:
        found["etcd"] = Versioned(_health(machine.control_plane.etcd.checked))
    return found


def _health(healthy):
    return {"running": True, "healthy": bool(healthy), "unknown": healthy is None}


def kubelet_specs(machine):
    return {"kubelet": machine.specs.kubelet} if machine.specs and machine.specs.kubelet else {}


def static_pods(machine):
    return machine.specs.pods if machine.specs else {}


def static_pod_statuses(machine):
    statuses = machine.control_plane.statuses if machine.control_plane else {}
    return {f"kube-system/{name}-{machine.name}": status for name, status in statuses.items()}


def bootstrap_manifests(machine):
    return manifests.render(machine.config, machine.system["version"]) if machine.control_plane else {}


# By type: namespace, the aliases that Talos derives or declares, contents
KINDS = {
    "MachineConfigs.config.talos.dev": ("config", ["machineconfig", "mc"], machine_configs),
    "MachineStatuses.runtime.talos.dev": ("runtime", ["machinestatus"], machine_status),
    "ExtensionStatuses.runtime.talos.dev": ("runtime", ["extensions"], extensions),
    "LinkStatuses.net.talos.dev": ("network", ["link", "links"], links),
    "AddressStatuses.net.talos.dev": ("network", ["address", "addresses"], addresses),
    "DiscoveredVolumes.block.talos.dev": ("runtime", ["discoveredvolume"], volumes),
    "Disks.block.talos.dev": ("runtime", ["disk"], disks),
    "VolumeStatuses.block.talos.dev": ("runtime", ["volumestatus"], volume_statuses),
    "StaticPodStatuses.kubernetes.talos.dev": ("k8s", ["staticpodstatus", "podstatus"], static_pod_statuses),
    "StaticPods.kubernetes.talos.dev": ("k8s", ["staticpod"], static_pods),
    "KubeletSpecs.kubernetes.talos.dev": ("k8s", ["kubeletspec"], kubelet_specs),
    "Services.v1alpha1.talos.dev": ("runtime", ["service", "svc"], services),
    "Manifests.kubernetes.talos.dev": ("controlplane", ["manifest"], bootstrap_manifests),
}


def listing(machine, namespace, kind):
    def resource(name, spec, version=1, created=1):
        metadata = {1: namespace, 2: kind, 3: name, 4: str(version), 6: "running", 7: {1: int(created)}, 8: {1: 1}}
        if kind.startswith("MachineConfigs"):
            metadata[11] = {1: "talos.dev/yaml-spec", 2: "1"}
        return {1: metadata, 2: spec}

    if kind == DEFINITIONS:
        return [
            resource(name.lower(), {1: {1: name, 3: home, 5: [*aliases, name.partition(".")[0].lower()]}})
            for name, (home, aliases, _) in KINDS.items()
        ]
    contents = KINDS[kind][2](machine).items()
    found = {name: each if isinstance(each, Versioned) else Versioned(each) for name, each in contents}
    return [resource(name, {2: json.dumps(each.spec)}, each.version, each.created) for name, each in found.items()]
