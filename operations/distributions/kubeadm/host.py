"""What a node's image provides, and what it lacks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import join, quote

from kubewright.model.plan import Node, Plan
from kubewright.model.versions import dotted, minor
from kubewright.operations.distributions.kubeadm import layout

BINARIES = ("kubeadm", "kubelet", "kubectl")
BRIDGE_PLUGINS = ("bridge", "ptp", "host-local", "portmap", "loopback")
VERSION = re.compile(r"v(\d+\.\d+\.\d+)")
NEEDS_CONTAINERD_2 = (1, 38)  # the kubelet's support for 1.x is announced to end there
MIRRORS_SETTING = f"config_path = {layout.MIRRORS} in containerd's registry settings"


def is_preinstalled(node: Node) -> bool:
    return node.image is None or node.image.preinstalled


def bundle(node: Node) -> str:
    return f"{layout.BUNDLES}/{node.kubernetes_version}"


def programs(plan: Plan, node: Node) -> dict[str, str]:
    """Each program that the node needs, with the Debian package that has it."""
    needed = {
        "containerd": "containerd",
        "ctr": "containerd",
        "runc": "runc",
        "iptables": "iptables",
        "ip": "iproute2",
        "curl": "curl",
        **dict.fromkeys(("mount", "losetup"), "mount"),
        **dict.fromkeys(("flock", "setsid", "setpriv"), "util-linux"),
    }
    if not plan.backend_spec.containers:
        needed |= {"modprobe": "kmod", "swapoff": "mount", "resize2fs": "e2fsprogs"}
        needed |= dict.fromkeys(("findmnt", "lsblk", "blkid"), "util-linux")
    if node.is_control_plane and plan.network.vip:
        needed["keepalived"] = "keepalived"
    return needed


def questions(plan: Plan, node: Node) -> dict[str, str]:
    folder = quote(bundle(node))
    return {
        "missing": f'for name in {join(programs(plan, node))}; do command -v "$name" >/dev/null || echo "$name"; done',
        "binaries": f"""\
for name in {join(BINARIES)}; do
  if [ -x {folder}/bin/$name ]; then echo $name {folder}/bin/$name v{node.kubernetes_version}
  elif path=$(command -v $name); then
    case $name in kubeadm) how='version -o short' ;; kubelet) how=--version ;; *) how='version --client' ;; esac
    echo $name "$path" $("$path" $how | head -n 1)
  fi
done""",
        "containerd": """\
dump=$(containerd config dump || true)
printf '%s\\n' "$dump" | grep -E '^ *(SystemdCgroup|config_path|disabled_plugins) =' || true
for folder in $(printf '%s\\n' "$dump" | sed -n 's/^ *bin_dirs\\{0,1\\} = //p' | tr -d "[]\\"'" | tr , ' '); do
  for file in "$folder"/*; do [ ! -x "$file" ] || echo "plugin ${file##*/}"; done
done""",
        "runtime": "containerd --version",
        "images": f"ls {layout.BUNDLES}/*/images/*/*.tar",
        "etcd": f"cat {folder}/etcd-tag",
        "resolver": "cat /etc/resolv.conf",
        "resolved": "cat /run/systemd/resolve/resolv.conf",
    }


@dataclass(frozen=True)
class Host:
    missing: tuple[str, ...]
    binaries: dict[str, tuple[str, str]]  # name: path, version
    containerd: str  # chosen lines of its configuration, and its CNI plugins
    containerd_version: str
    has_images: bool
    etcd_tag: str
    resolv_conf: str | None  # a file whose name servers a pod can reach

    @classmethod
    def parse(cls, answers: Mapping[str, str]) -> "Host":
        binaries = {}
        for line in answers["binaries"].splitlines():
            name, path, *said = line.split()
            version = VERSION.search(" ".join(said))
            binaries[name] = (path, version[1] if version else "of no known version")
        files = {"/etc/resolv.conf": answers["resolver"], "/run/systemd/resolve/resolv.conf": answers["resolved"]}
        return cls(
            missing=tuple(answers["missing"].split()),
            binaries=binaries,
            containerd=answers["containerd"],
            containerd_version=next(iter(re.findall(r"\d+\.\d+\.\d+", answers["runtime"])), ""),
            has_images=bool(answers["images"]),
            etcd_tag=answers["etcd"],
            resolv_conf=next((path for path, text in files.items() if _serves_pods(text)), None),
        )

    @property
    def cgroup_driver(self) -> str:
        return "systemd" if "SystemdCgroup = true" in self.containerd else "cgroupfs"

    @property
    def reads_mirrors(self) -> bool:
        return layout.MIRRORS in self.containerd

    def outdated(self, node: Node) -> list[str]:
        """What it lacks that the steps never install, also on a stock image."""
        if self.containerd_version.startswith("1.") and minor(node.kubernetes_version or "") >= NEEDS_CONTAINERD_2:
            since = dotted(NEEDS_CONTAINERD_2)
            return [f"containerd 2, which Kubernetes needs from {since} on (it has {self.containerd_version})"]
        return []

    def lacks(self, plan: Plan, node: Node) -> list[str]:
        """All but the setting for mirrors, which matters only where they are about to be written."""
        lacking = [f"{name} on root's PATH" for name in self.missing]
        for name in ("kubeadm", "kubelet"):
            path, version = self.binaries.get(name, ("", ""))
            if version != node.kubernetes_version:
                found = f" ({path} is {version})" if path else ""
                lacking.append(f"{name} {node.kubernetes_version} on root's PATH or in {bundle(node)}/bin{found}")
        if "containerd" in self.missing:
            return lacking
        lacking += self.outdated(node)
        if re.search(r"disabled_plugins = .*\bcri\b", self.containerd):
            lacking.append("containerd's CRI plugin, which its configuration disables")
        plugins = [name for name in BRIDGE_PLUGINS if f"plugin {name}" not in self.containerd.splitlines()]
        if plan.network.cni == "bridge" and plugins:
            lacking.append(f"the CNI plugins {', '.join(plugins)} in containerd's bin_dir")
        return lacking

    def lacks_to_join(self, plan: Plan, node: Node) -> list[str]:
        ignores_mirrors = plan.registry_mirrors and "containerd" not in self.missing and not self.reads_mirrors
        return [*self.lacks(plan, node), *([f"{MIRRORS_SETTING}, for the mirrors"] if ignores_mirrors else [])]


def _serves_pods(resolv_conf: str) -> bool:
    """In a pod a loopback address is the pod itself, and CoreDNS stops when it finds that it asks itself."""
    servers = re.findall(r"^nameserver\s+(\S+)", resolv_conf, re.MULTILINE)
    return bool(servers) and not any(server.startswith("127.") or server == "::1" for server in servers)
