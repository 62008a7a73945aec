"""The wording and the conditions that single fields of the Plan need for their `Edit`."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from kubewright.model.compare import needs_restart, patched
from kubewright.model.effects import Edit, Effect, arrow, just
from kubewright.model.words import some

if TYPE_CHECKING:
    from kubewright.model.plan import Plan

CHANGED = just(" changed")


def extensions(old: tuple[str, ...], new: tuple[str, ...]) -> str:
    edits = [*(f"+{name}" for name in new if name not in old), *(f"-{name}" for name in old if name not in new)]
    return f" ({some(edits).replace('siderolabs/', '')})"


def growth(old: Mapping[str, int], new: Mapping[str, int]) -> str | None:
    grown = [name for name in old if new.get(name, old[name]) != old[name]]
    return ", disk".join(f" {name} {old[name]}Gi -> {new[name]}Gi" for name in grown) or None


def added(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    found = [f"{new[key]}" for key in new if key not in old]
    return f" {some(found)}" if found else None


def dropped(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    return added(new, old)


def disks(node: Any) -> dict[str, str]:
    return {disk.name: f"{disk.name} ({disk.size_gib}Gi)" for disk in node.disks}


def mounted_at_boot(node: Any) -> dict[str, str]:
    """Talos sets up only its user volumes while it runs."""
    mounts = {disk.name: disk.mount for disk in node.disks if node.talos and disk.mount}
    return {name: mount for name, mount in mounts.items() if not re.fullmatch("/var/mnt/[A-Za-z0-9-]{1,34}", mount)}


def cards(node: Any) -> dict[str, str]:
    return {nic.mac: f"on {nic.bridge}" + (f" with VLAN {nic.vlan}" if nic.vlan else "") for nic in node.nics}


def each_kept(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Of the disks or cards that both have."""
    found = [f"{key}{arrow()(old[key], new[key])}" for key in old if key in new and old[key] != new[key]]
    return f" {some(found)}" if found else None


def card(key: str, field: str, words: str) -> Edit:
    """Whatever uses the card loses its network, so the node is drained."""

    def of(node: Any) -> dict[str, Any]:
        return {nic.mac: getattr(nic, field) for nic in node.nics}

    return Edit("restart", f"nics[].{key}", f"{words} of the card", each_kept, of=of)


def devices(old: tuple[Any, ...], new: tuple[Any, ...]) -> str:
    return " " + " -> ".join(some([it.mapping or it.address for it in each]) or "none" for each in (old, new))


def taints(old: tuple[Any, ...], new: tuple[Any, ...]) -> str:
    return f" ({some(sorted({taint.key for taint in set(old) ^ set(new)}))})"


def unless_auto(old: str, new: str) -> str | None:
    return None if new == "auto" else f" {old} -> {new}"


def to_auto(old: str, new: str) -> str | None:
    return f" {old} -> {new}" if new == "auto" else None


def chosen_image(node: Any) -> Any:
    """Of the Image Factory's image only the factory counts: an upgrade brings its version and extensions."""
    url = node.image and node.image.url
    if url and node.talos and node.talos.schematic_id in url:
        return url.partition(node.talos.schematic_id)[0]
    return node.image


def reinstalled(old: str, new: str) -> str:
    return f" {old} -> {new} (uninstalled, then installed again)"


def patches(effect: Effect, note: str) -> Edit:
    """Talos patches restart a node if any of the edited settings needs it, and else update it."""

    def show(old: Any, new: Any) -> str | None:
        paths = patched(old[0], new[0])
        slow = [path for path in paths if needs_restart(path, control_plane=new[1])]
        names = {".".join(path[: 2 if path[0] in ("machine", "cluster") else 1]): None for path in [*slow, *paths]}
        return f" ({some(list(names))})" if paths and bool(slow) == (effect == "restart") else None

    def of(node: Any) -> Any:
        return node.talos.patches if node.talos else (), node.is_control_plane

    return Edit(effect, "talos.patches", "Talos patches", show, of=of, note=note)


def on_own_network(key: str) -> Edit:
    """A network of our own cannot be replaced under its machines."""
    note = "on Docker or a libvirt NAT network"
    return Edit(
        "fixed", f"network.{key}", when=lambda old, new: not old.network.bridge or not new.network.bridge, note=note
    )


def has_pods(mark: str = "") -> Callable[["Plan", "Plan"], bool]:
    """Of the family whose addresses hold this mark."""
    return lambda old, new: new.has_kubernetes and any(mark in each for each in old.network.pods)
