"""Making containers and their network, for the dynamic resources that stand for them."""

import io
import tarfile
from collections.abc import Mapping
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.model.specs import COMMON_VOLUME, DISTRIBUTIONS
from kubewright.operations.machines.docker import engine
from kubewright.operations.machines.docker.engine import docker, inspect
from kubewright.operations.machines.docker.hypervisor import image_for
from kubewright.tools.node_image import VOLUMES, run_flags


def create_network(spec: Mapping[str, Any]) -> str:
    for network in inspect("network", spec["name"]):
        if (network.get("Labels") or {}).get(engine.OWNER_LABEL) != spec["owner"]:
            raise KubewrightError(f"the Docker network {spec['name']} is not this cluster's; remove it")
        if {range["Subnet"] for range in network["IPAM"]["Config"]} == {spec["subnet"], spec.get("subnet6")} - {None}:
            return str(network["Id"])  # from a run that was interrupted before Pulumi recorded it
        docker("network", "rm", network["Id"])
    flags = [f"--label={engine.OWNER_LABEL}={spec['owner']}", f"--subnet={spec['subnet']}"]
    flags.append(f"--gateway={spec['gateway']}")
    if spec.get("subnet6"):
        flags += ["--ipv6", f"--subnet={spec['subnet6']}"]
    if spec.get("gateway6"):
        flags.append(f"--gateway={spec['gateway6']}")
    if spec.get("mtu"):
        flags.append(f"--opt=com.docker.network.driver.mtu={int(spec['mtu'])}")
    return docker("network", "create", *flags, spec["name"])


def _keys(spec: Mapping[str, Any]) -> bytes:
    files = {
        "etc/ssh/ssh_host_ed25519_key": spec["keys"]["hostPrivate"],
        "etc/ssh/ssh_host_ed25519_key.pub": spec["keys"]["hostPublic"] + "\n",
        "root/.ssh/authorized_keys": "".join(f"{line}\n" for line in spec["keys"]["authorized"]),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text.encode()), 0o600
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def create_container(spec: Mapping[str, Any]) -> str:
    mark = Mark.find(spec["mark"])
    assert mark is not None
    for container in inspect("container", mark.node):
        # The claim has removed ours unless it is a member, whose state was lost.
        if (container["Config"].get("Labels") or {}).get(engine.MARK_LABEL) == spec["mark"]:
            docker("start", container["Id"])
            return str(container["Id"])
    engine.remove_volumes(owner=mark.cluster_id, node=mark.node)
    labels = {engine.OWNER_LABEL: mark.cluster_id, engine.NODE_LABEL: mark.node}
    volume_labels = ",".join(f"volume-label={key}={value}" for key, value in labels.items())
    system = DISTRIBUTIONS.get(spec.get("distribution", ""))
    # Named, so that it outlives each container and goes with the network.
    common = f"src=kubewright-{mark.cluster_id},dst={COMMON_VOLUME},volume-label={engine.OWNER_LABEL}={mark.cluster_id}"
    container_id = docker(
        "create",
        f"--name={mark.node}",
        f"--hostname={mark.node}",
        *(f"--label={key}={value}" for key, value in (labels | {engine.MARK_LABEL: spec["mark"]}).items()),
        f"--network={spec['network']}",
        f"--ip={spec['address']}",
        *([f"--ip6={spec['address6']}"] if spec.get("address6") else []),
        *(f"--dns={server}" for server in spec["dns"]),
        *([f"--dns-search={spec['domain']}"] if spec.get("domain") else []),
        "--restart=unless-stopped",
        *engine.limits(int(spec["cpu"]), int(spec["memoryMiB"])),
        *(f"--mount=type=volume,dst={path},{volume_labels}" for path in VOLUMES),
        *([f"--mount=type=volume,{common}"] if system and system.shares_files else []),
        *run_flags(),
        image_for(spec.get("kubernetesVersion"), system.node_image if system else None),
    )
    docker("cp", "-", f"{container_id}:/", stdin=_keys(spec))
    docker("start", container_id)
    return container_id
