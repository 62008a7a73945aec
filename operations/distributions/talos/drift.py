"""How a running node differs from the Plan, and what each difference costs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.machine_config import (
    KUBERNETES_IMAGES,
    MachineConfig,
    minor,
    render,
    talos_of,
)
from kubewright.operations.distributions.talos.reboots import needs_reboot
from kubewright.operations.distributions.talos.settings import volume_name
from kubewright.operations.reporting.findings import Pending

_GIB = 1 << 30
# The schematic with no extension, which is what an image from outside the Image Factory amounts to.
_PLAIN_SCHEMATIC = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
# Talos takes these without a reboot, but restarts the API server for them. Its pod carries the version of the
# scheduler's configuration too.
RESTARTS_API_SERVER = {
    *(f"cluster.{key}" for key in ("apiServer", "controlPlane", "scheduler", "externalCloudProvider", "acceptedCAs")),
    *(f"cluster.{key}" for key in ("ca", "aggregatorCA", "serviceAccount", "secretboxEncryptionSecret")),
}


@dataclass(frozen=True)
class Drift:
    active: MachineConfig
    wanted: MachineConfig
    live_config: MachineConfig | None  # as much of `wanted` as a working node can take, if that is a change
    boot_config: MachineConfig | None  # likewise, where it must boot to take it
    live: tuple[str, ...]
    installer: tuple[str, ...]  # reasons to run the Talos installer
    reboot: tuple[str, ...]
    restart: tuple[str, ...]  # reasons to restart Kubernetes' own components

    @property
    def pending(self) -> Pending:
        return Pending(self.live, self.installer + self.restart + self.reboot)


def inspect(job: Job, node: Node, api: Api) -> Drift:
    configs = {name: MachineConfig(text) for name, text in api.get("machineconfig").items()}
    active = configs["v1alpha1"]
    wanted = held = render(job, node)
    restart = list(_kubernetes(node, active, wanted))
    installer = tuple(installer_reasons(node, api))
    if restart or installer:
        held = render(job, node, versions_of=active)
    reboot = list(_unused_space(node, wanted, api.get("discoveredvolumes")))

    changed = active.differences(held)
    reason = f"machine config ({', '.join(changed)})"
    live: tuple[str, ...] = ()
    boot_config = None
    if changed and (api.needs_reboot_for(held.text) or needs_reboot(active, held, node.is_control_plane)):
        reboot.append(reason)
        boot_config = held
    elif node.is_control_plane and RESTARTS_API_SERVER.intersection(changed) - _names_only(active, held):
        restart.append(reason)
    elif changed:
        live = (reason,)
    elif configs.get("persistent", active).differences(active):
        live = ("machine config (drop the one that is staged for the next boot)",)
    return Drift(active, wanted, held if live else None, boot_config, live, installer, tuple(reboot), tuple(restart))


def _names_only(old: MachineConfig, new: MachineConfig) -> set[str]:
    """The API server restarts for these too, but they cannot break it, so they are not worth a drain."""
    before, after = ((each.at("cluster.apiServer") or {}) | {"certSANs": None} for each in (old, new))
    return {"cluster.apiServer"} if before == after else set()


def installer_reasons(node: Node, api: Api) -> Iterator[str]:
    talos, version = talos_of(node), api.version()
    if minor(talos.version) < minor(version):
        raise KubewrightError(
            f"it runs Talos {version}, and {talos.version} would be a downgrade to an earlier minor version; "
            f"set cluster.talos.version to {version}"
        )
    if version != talos.version:
        yield f"Talos {version} -> {talos.version}"
    # The Image Factory adds an empty extension whose version is the schematic's id.
    extensions = {each["metadata"]["name"]: each["metadata"]["version"] for each in api.get("extensions").values()}
    if (schematic := extensions.get("schematic", _PLAIN_SCHEMATIC)) != talos.schematic_id:
        what = "extensions or kernel arguments" if talos.kernel_args else "extensions"
        yield f"Talos {what} (schematic {schematic[:8]} -> {talos.schematic_id[:8]})"


def _kubernetes(node: Node, active: MachineConfig, wanted: MachineConfig) -> Iterator[str]:
    old, new = active.kubernetes_version, wanted.kubernetes_version
    if minor(old) and minor(new):
        if minor(new) < minor(old):
            raise KubewrightError(
                f"it runs Kubernetes {old}, and {new} would be a downgrade; set cluster.kubernetesVersion to {old}"
            )
        if node.is_control_plane and minor(new)[1] > minor(old)[1] + 1:
            raise KubewrightError(
                f"it runs Kubernetes {old}, and cannot skip a minor version on the way to {new}; "
                f"set cluster.kubernetesVersion to 1.{minor(old)[1] + 1}.x first"
            )
    if old != new:
        yield f"Kubernetes {old} -> {new}"
    elif any(active.at(path) != wanted.at(path) for path in KUBERNETES_IMAGES):
        yield "Kubernetes images"


def _unused_space(node: Node, wanted: MachineConfig, volumes: dict[str, Any]) -> Iterator[str]:
    """Talos grows a partition only as it boots. Compared with the Plan, as the disk itself may not have grown yet."""
    growing = {"EPHEMERAL": ("the boot disk", node.disk_gib, "VolumeConfig EPHEMERAL")}
    for disk in node.disks:
        if name := volume_name(disk):
            growing[f"u-{name}"] = (f"disk {disk.name}", disk.size_gib, f"UserVolumeConfig {name}")
    partitions = [volume for volume in volumes.values() if volume.get("type") == "partition"]
    for partition in partitions:
        if partition.get("partition_label") not in growing:
            continue
        what, size_gib, title = growing[partition["partition_label"]]
        provisioning = wanted.sections.get(title, {}).get("provisioning", {})
        siblings = [each for each in partitions if each.get("parent") == partition.get("parent")]
        last = max(siblings, key=lambda each: each["offset"])
        capped = "maxSize" in provisioning or provisioning.get("grow") == "false" or last is not partition
        # Only the room behind it counts. The boot loader that the first boot deletes leaves 2 GiB in front.
        if not capped and size_gib * _GIB - (last["offset"] + last["size"]) > _GIB // 2:
            yield f"grow the file system on {what} to {size_gib} GiB"
