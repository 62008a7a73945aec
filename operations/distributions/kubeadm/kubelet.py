"""The kubelet's service, with what is particular to one node. kubeadm manages the rest of its configuration."""

from typing import Any

import yaml

from kubewright.model.kubeadm_patches.merging import KUBELET, kubelet_flags, merged, of_kind
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.distributions.base import own_labels
from kubewright.operations.distributions.kubeadm import layout
from kubewright.operations.distributions.kubeadm.documents import addresses
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, enable, lines, write

FOLDER = f"{STATE}/kubelet"
_FLAGS = f"{FOLDER}/flags.env"
_OWN_RESOLVER = f"{FOLDER}/resolv.conf"
# What it reads when it starts, as words for the shell.
CONFIGURATION = f"/var/lib/kubelet/config.yaml /var/lib/kubelet/*.env {FOLDER}/flags.env {FOLDER}/config.d/*.conf"
QUESTIONS = {"flags": f"cat {_FLAGS}"}

_UNIT = f"""\
[Unit]
Description=Kubernetes node agent
Wants=containerd.service
After=containerd.service network-online.target
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
Environment=PATH={layout.PATH}
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile={FOLDER}/flags.env
ExecStartPre=/bin/sh -e {FOLDER}/kernel.sh
ExecStart={layout.BIN}/kubelet --config=/var/lib/kubelet/config.yaml --config-dir={FOLDER}/config.d \\
  --bootstrap-kubeconfig={layout.KUBERNETES}/bootstrap-kubelet.conf --kubeconfig={layout.KUBERNETES}/kubelet.conf \\
  $KUBELET_KUBEADM_ARGS $NODE_ARGS
Restart=always
RestartSec=1
"""


def source(plan: Plan, node: Node) -> Source:
    flags = {"node-ip": ",".join(addresses(plan, node)), "hostname-override": node.name}
    if labels := own_labels(node):
        flags["node-labels"] = ",".join(f"{key}={value}" for key, value in labels.items())
    config: dict[str, Any] = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "registerWithTaints": [taint.model_dump() for taint in node.taints],
    }
    if node.provider_id:
        config["providerID"] = node.provider_id
    if plan.backend_spec.containers:  # the swap, the disk and the cgroup version are the host's
        disks = ("nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree")
        config |= {"failSwapOn": False, "failCgroupV1": False, "evictionHard": dict.fromkeys(disks, "0%")}
    patches = node.kubeadm.patches if node.kubeadm else ()
    return {"kubelet flags": flags | kubelet_flags(patches), "kubelet": merged(config, of_kind(patches, KUBELET))}


def flags(given: Source) -> str:
    return " ".join(f"--{flag}={value}" for flag, value in given["kubelet flags"].items())


def drop_in(given: Source, found: Host) -> str:
    config: dict[str, Any] = {"cgroupDriver": found.cgroup_driver, "resolvConf": found.resolv_conf or _OWN_RESOLVER}
    if found.has_images:  # there may be no registry to get a collected image back from
        config["imageGCHighThresholdPercent"] = 100
    return yaml.safe_dump(config | given["kubelet"])


def relabel(given: Source, written: str) -> str:
    """At each start the kubelet sets the Node's region and zone to those of its flags. So they must follow a move.

    `written` is the node's answer to QUESTIONS. The file keeps its time, as the running kubelet need not restart.
    """
    words = written.removeprefix('NODE_ARGS="').removesuffix('"').split()
    old = next((word.partition("=")[2] for word in words if word.startswith("--node-labels=")), "")
    new = given["kubelet flags"].get("node-labels", "")
    if not words or _topology(old) == _topology(new):
        return ""
    words = [word for word in words if not word.startswith("--node-labels=")] + [f"--node-labels={new}"] * bool(new)
    text, new_file = " ".join(words), f"{_FLAGS}.new"
    return lines(write(new_file, f'NODE_ARGS="{text}"\n'), f"touch -r {_FLAGS} {new_file}", f"mv {new_file} {_FLAGS}")


def _topology(labels: str) -> set[str]:
    return {label for label in labels.split(",") if label.startswith("topology.kubernetes.io/")}


def kernel(plan: Plan) -> str:
    """Runs before each start of the kubelet, which needs no writable /etc/sysctl.d or /etc/fstab."""
    parts = ["echo 1 >/proc/sys/net/ipv4/ip_forward"]
    if any(":" in pods for pods in plan.network.pods):
        parts += [f"echo 1 >/proc/sys/net/ipv6/conf/{cards}/forwarding" for cards in ("all", "default")]
    if not plan.backend_spec.containers:  # all of these are host-wide
        parts += [
            "modprobe -qa overlay br_netfilter || true",
            "swapoff -a",
            # The defaults run out at a few dozen pods.
            'at_least() { [ "$(cat "$2")" -ge "$1" ] || echo "$1" >"$2" || true; }',
            "at_least 8192 /proc/sys/fs/inotify/max_user_instances",
            "at_least 524288 /proc/sys/fs/inotify/max_user_watches",
        ]
    parts.append('for file in /proc/sys/net/bridge/bridge-nf-call-ip*; do [ ! -e "$file" ] || echo 1 >"$file"; done')
    return lines(*parts) + "\n"


def configure(plan: Plan, given: Source, found: Host) -> str:
    """Takes effect at the kubelet's next start."""
    servers = "".join(f"nameserver {server}\n" for server in plan.network.dns or [plan.network.gateway])
    return lines(
        write(_FLAGS, f'NODE_ARGS="{flags(given)}"\n'),
        write(f"{FOLDER}/config.d/50-node.conf", drop_in(given, found)),
        write(f"{FOLDER}/kernel.sh", kernel(plan)),
        "" if found.resolv_conf else write(_OWN_RESOLVER, servers),
        write(f"{UNITS}/kubelet.service", _UNIT),
        # Hides the file of that name in Kubernetes' own packages, which would replace our command line.
        write(f"{UNITS}/kubelet.service.d/10-kubeadm.conf", "[Service]\n"),
        enable("kubelet.service"),
        f"sh -e {FOLDER}/kernel.sh",
        "systemctl daemon-reload",
    )
