"""The wording and the conditions that single fields of the Plan need for their `Edit`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from kubewright.model.compare import needs_restart, patched
from kubewright.model.effects import Edit, Effect, just
from kubewright.model.words import some

if TYPE_CHECKING:
    from kubewright.model.plan import Plan

CHANGED = just(" changed")


def extensions(old: tuple[str, ...], new: tuple[str, ...]) -> str:
    edits = [*(f"+{name}" for name in new if name not in old), *(f"-{name}" for name in old if name not in new)]
    return f" ({some(edits).replace('siderolabs/', '')})"


def growth(old: Mapping[str, int], new: Mapping[str, int]) -> str:
    return ", disk".join(
        f" {name} {old[name]}Gi -> {new[name]}Gi" for name in old if new.get(name, old[name]) != old[name]
    )


def taints(old: tuple[Any, ...], new: tuple[Any, ...]) -> str:
    return f" ({some(sorted({taint.key for taint in set(old) ^ set(new)}))})"


def unless_removed(old: object, new: object) -> str | None:
    return None if new is None else ""


def removed(old: object, new: object) -> str | None:
    return " removed" if new is None else None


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
