"""What `talosctl validate` passes, and a node then ignores or does not boot with."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kubewright.model.compare import KeyPath, is_sealed
from kubewright.model.labels import is_nodes_own
from kubewright.model.plan import API_PORT, Node, NodeTalos, Plan
from kubewright.model.talos_patches.owned import ADDRESS, primary_names
from kubewright.model.talos_patches.reading import DELETE, Patch, dotted, entries, items, keys, leaves, mapping, said
from kubewright.model.versions import minor

_TALOS_PORT = 50000
_FLANNEL_PORT = 4789
_CRI_PART = "/etc/cri/conf.d/20-customization.part"
_KUBECONFIGS = "authentication-kubeconfig authorization-kubeconfig"
# With one of these in its extraArgs, Talos's controller for the component fails, and goes on failing.
_DENIED_FLAGS = {
    "machine.kubelet": "bootstrap-kubeconfig kubeconfig container-runtime container-runtime-endpoint config cert-dir",
    "cluster.apiServer": "etcd-servers client-ca-file requestheader-client-ca-file proxy-client-cert-file "
    "proxy-client-key-file encryption-provider-config etcd-cafile etcd-certfile etcd-keyfile "
    "kubelet-client-certificate kubelet-client-key service-account-key-file service-account-signing-key-file "
    "tls-cert-file tls-private-key-file authorization-config",
    "cluster.controllerManager": "cluster-signing-cert-file cluster-signing-key-file root-ca-file "
    f"service-account-private-key-file {_KUBECONFIGS}",
    "cluster.scheduler": f"kubeconfig config {_KUBECONFIGS}",
    "cluster.proxy": "kubeconfig",
    "cluster.etcd": "name auto-tls peer-auto-tls data-dir listen-peer-urls listen-client-urls client-cert-auth "
    "cert-file key-file trusted-ca-file peer-client-cert-auth peer-cert-file peer-key-file peer-trusted-ca-file",
}
_KUBELET_NUMBERS = (
    "maxPods podsPerCore podPidsLimit maxOpenFiles containerLogMaxFiles maxParallelImagePulls registryPullQPS "
    "registryBurst kubeAPIQPS kubeAPIBurst eventRecordQPS eventBurst imageGCHighThresholdPercent "
    "imageGCLowThresholdPercent"
)
_FROM_EXTENSIONS = ("nvidia", "zfs", "drbd")  # such a module's name starts with it, and its extension's holds it
_CONTROL_PLANES_ONLY = (
    *("machine.controlPlane", "cluster.apiServer", "cluster.controllerManager", "cluster.scheduler", "cluster.proxy"),
    *("cluster.coreDNS", "cluster.inlineManifests", "cluster.extraManifests", "cluster.adminKubeconfig"),
    "cluster.allowSchedulingOnControlPlanes",
)


class Fault(NamedTuple):
    patch: Patch
    path: KeyPath
    value: Any  # never shown: it may be a secret
    problem: str  # follows the path, and ends in the fix


def traps(plan: Plan, node: Node, talos: NodeTalos, patches: list[Patch]) -> Iterator[Fault]:
    yield from _directives(patches)
    yield from _flags(node, patches)
    yield from _quoted_numbers(patches)
    yield from _files(talos, patches)
    yield from _missing(node, talos, patches)
    yield from _first_card(node, patches)
    yield from _firewall(plan, node, patches)
    if not node.is_control_plane:
        yield from _restricted(patches)


def misplaced(patch: Patch) -> Iterator[Fault]:
    """For a patch that reaches no control plane."""
    for path in map(dotted, _CONTROL_PLANES_ONLY):
        if (value := patch.at(path)) is not None and value is not DELETE:
            yield Fault(patch, path, value, "does nothing on a worker; move it to the control planes' pool")


def _directives(patches: list[Patch]) -> Iterator[Fault]:
    for patch in patches:
        for path, value in leaves(patch.tree):
            if path[-1] == "$patch" and value != "delete" and not is_sealed(value):
                yield Fault(patch, path, value, "can only be `delete`; delete in one patch, and set in the next")


def _flags(node: Node, patches: list[Patch]) -> Iterator[Fault]:
    for component, flags in _DENIED_FLAGS.items():
        place = (*dotted(component), "extraArgs")
        for flag in keys(patches, place) if node.is_control_plane or place[0] == "machine" else ():
            for patch, value in said(patches, (*place, flag)):
                if flag in flags.split() and value is not DELETE:
                    problem = "is a flag that Talos keeps to itself, so it would not start that program; remove it"
                    yield Fault(patch, (*place, flag), value, problem)


def _quoted_numbers(patches: list[Patch]) -> Iterator[Fault]:
    """Sysctls and flags take numbers in quotes, so people write them here too. Only the node decodes `extraConfig`."""
    for name in _KUBELET_NUMBERS.split():
        for patch, value in said(patches, place := ("machine", "kubelet", "extraConfig", name)):
            if isinstance(value, str) and not is_sealed(value):
                yield Fault(patch, place, value, "is text, so the kubelet would not start; write a number, unquoted")


def _files(talos: NodeTalos, patches: list[Patch]) -> Iterator[Fault]:
    """Talos writes them as it boots, and stops there at any failure."""
    place, customised = ("machine", "files"), False
    for patch, file in entries(patches, place):
        path, how, content = str(file.get("path", "")), file.get("op"), file.get("content", "")
        creatable = path.lstrip("/").startswith("var/") or posixpath.dirname(path) == "/etc/kubernetes/manifests"
        problem = ""
        if is_sealed(path) or is_sealed(how):
            continue
        if how not in ("create", "append", "overwrite"):
            problem = "has an entry with no valid `op`, so the node would not boot; use create, append or overwrite"
        elif path == _CRI_PART:
            if customised and minor(talos.version) < (1, 14):
                problem = f"has {_CRI_PART} a second time, so the node would not boot; join the two"
            elif not is_sealed(content) and not _is_toml(str(content)):
                problem = f"has a {_CRI_PART} that is not TOML, so containerd would not start; correct it"
            customised = True
        elif how == "create" and not creatable:
            problem = "creates a file outside /var, so the node would not boot; move it there, or overwrite one"
        if problem:
            yield Fault(patch, place, file, problem)


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True


def _missing(node: Node, talos: NodeTalos, patches: list[Patch]) -> Iterator[Fault]:
    for patch, module in entries(patches, place := dotted("machine.kernel.modules")):
        for word in _FROM_EXTENSIONS:
            if str(module.get("name")).startswith(word) and not any(word in each for each in talos.extensions):
                problem = f"names a module that comes with an extension for {word}; add that to talos.extensions"
                yield Fault(patch, place, module, problem)
    for patch, disk in entries(patches, place := dotted("machine.disks")):
        if not node.disks and not node.devices:
            yield Fault(patch, place, disk, "names a disk that the node lacks, so it would not boot; use disks")
        elif not node.devices and re.match(r"/dev/(sd|nvme|disk/by-id/(scsi|ata|nvme)-)", str(disk.get("device"))):
            problem = "names a disk that the node lacks, as its disks are virtio; use disks.NAME.mount"
            yield Fault(patch, place, disk, problem)


def _first_card(node: Node, patches: list[Patch]) -> Iterator[Fault]:
    """The ways to it that no single path names."""
    names, place = primary_names(node), dotted("machine.network.interfaces")
    fixes = {"vip": "use network.vip", "mtu": "use network.mtu"} | dict.fromkeys(
        ("addresses", "cidr", "dhcp", "ignore"), ADDRESS
    )
    for patch, card in entries(patches, place):
        selector = mapping(card.get("deviceSelector"))
        mac = str(selector.get("hardwareAddr") or selector.get("permanentAddr") or "").lower()
        any_card = re.match(r"(eth|en[ops])[0-9][a-z0-9]*$", str(card.get("interface"))) or (selector and not mac)
        selected = mac == node.mac.lower() or (any_card and not node.nics and not node.devices)
        for key, fix in fixes.items() if selected or card.get("interface") in names else ():
            if card.get(key):
                yield Fault(patch, (*place, key), card[key], f"is the stack file's on the first card; {fix}")
    for name in names:
        for patch, route in entries(patches, place := ("LinkConfig", name, "routes")):
            if route.get("destination") in (None, "0.0.0.0/0") and ":" not in str(route.get("gateway")):
                yield Fault(patch, place, route, "adds a second default route; use network.gateway")
    for kind in ("BondConfig", "BridgeConfig"):
        for name in keys(patches, (kind,)):
            for patch, links in said(patches, place := (kind, name, "links")):
                if any(link in names for link in items(links)):
                    yield Fault(patch, place, links, "takes the card that has the node's address; use cards of nics")


def _firewall(plan: Plan, node: Node, patches: list[Patch]) -> Iterator[Fault]:
    for patch, action in said(patches, place := dotted("NetworkDefaultActionConfig.ingress")):
        rules = [
            mapping(selector)
            for name in keys(patches, ("NetworkRuleConfig",))
            for _, selector in said(patches, ("NetworkRuleConfig", name, "portSelector"))
        ]
        for port in (_TALOS_PORT, API_PORT) if node.is_control_plane else (_TALOS_PORT,):
            if action == "block" and not any(_opens(rule, port) for rule in rules):
                problem = f"blocks port {port}, which Kubewright needs; open it with a NetworkRuleConfig"
                yield Fault(patch, place, port, problem)
        closed = action == "block" and not any(_opens(rule, _FLANNEL_PORT, "udp") for rule in rules)
        if closed and plan.network.cni == "flannel":
            problem = f"blocks UDP port {_FLANNEL_PORT}, which Flannel needs; open it with a NetworkRuleConfig"
            yield Fault(patch, place, _FLANNEL_PORT, problem)


def _opens(selector: Mapping[str, Any], port: int, protocol: str = "tcp") -> bool:
    """Also where that cannot be told, as of an encrypted value."""
    other = "tcp" if protocol == "udp" else "udp"
    for ports in items(selector.get("ports")) if selector.get("protocol") != other else ():
        ends = str(ports).split("-")
        if not all(end.isdecimal() for end in ends) or int(ends[0]) <= port <= int(ends[-1]):
            return True
    return False


def _restricted(patches: list[Patch]) -> Iterator[Fault]:
    """A worker edits its Node with the kubelet's rights, and one refused edit voids the others."""
    for section, fix in (("nodeLabels", "labels"), ("nodeTaints", "taints")):
        merged = {
            key: (patch, value)
            for patch, given in said(patches, ("machine", section))
            for key, value in mapping(given).items()
            if key != "$patch"
        }
        for key, (patch, value) in merged.items():
            if value != DELETE and (fix == "taints" or not is_nodes_own(key)):
                problem = f"is not one that a worker may give itself; use {fix}"
                yield Fault(patch, ("machine", section, key), value, problem)
