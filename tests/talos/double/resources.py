"""The resources behind `talosctl get`."""

import json

from grpc import StatusCode

from tests.talos.double import manifests
from tests.talos.double.disk import GIB, SYSTEM_PARTITIONS
from tests.talos.double.service import Refusal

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
    return {"eth0": {"hardwareAddr": machine.hardware["mac"].lower()}, "lo": {"hardwareAddr": "00:00:00:00:00:00"}}


def addresses(machine):
    vip = machine.control_plane and machine.control_plane.vip.held
    return {
        f"eth0/{each}": {"address": each} for each in machine.hardware["addresses"] + ([f"{vip}/32"] if vip else [])
    }


def volumes(machine):
    found = {name: {"type": "disk", "size": disk["size"] * GIB} for name, disk in machine.hardware["disks"].items()}
    partitions = {label: ("vda", size) for label, size in SYSTEM_PARTITIONS.items()} | machine.disk.load("partitions")
    for label, (parent, size) in partitions.items():
        index = sum(each.get("parent") == parent for each in found.values()) + 1
        spec = {"type": "partition", "parent": parent, "size": size, "partition_label": label, "partition_index": index}
        found[f"{parent}{index}"] = spec
    return found


def static_pods(machine):
    pods = dict(machine.control_plane.pods) if machine.control_plane else {}
    return {
        f"kube-system/{name}-{machine.name}": {"containerStatuses": [{"containerID": pod.id, "ready": pod.ready}]}
        for name, pod in pods.items()
    }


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
    "StaticPodStatuses.kubernetes.talos.dev": ("k8s", ["staticpodstatus", "podstatus"], static_pods),
    "Manifests.kubernetes.talos.dev": ("controlplane", ["manifest"], bootstrap_manifests),
}


def listing(machine, namespace, kind):
    def resource(name, spec):
        metadata = {1: namespace, 2: kind, 3: name, 4: "1", 6: "running", 7: {1: 1}, 8: {1: 1}}
        if kind.startswith("MachineConfigs"):
            metadata[11] = {1: "talos.dev/yaml-spec", 2: "1"}
        return {1: metadata, 2: spec}

    if kind == DEFINITIONS:
        return [
            resource(name.lower(), {1: {1: name, 3: home, 5: [*aliases, name.partition(".")[0].lower()]}})
            for name, (home, aliases, _) in KINDS.items()
        ]
    return [resource(name, {2: json.dumps(spec)}) for name, spec in KINDS[kind][2](machine).items()]
