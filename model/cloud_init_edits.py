"""Which parts of cloudInit are safe to apply to a running machine, and which of those each node is to get.

A VM gets all of it at its first boot, so the steps apply only what was edited since. A container has no such boot.
"""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kubewright.model.cloud_config import KEYS
from kubewright.model.compare import changed_keys, same
from kubewright.model.words import some

if TYPE_CHECKING:
    from kubewright.model.plan import Plan

Config = Mapping[str, Any]
LIVE = ("write_files", "users", "timezone", "packages")
# All that cloud-init changes on an account that exists.
_SET = ("passwd", "hashed_passwd", "plain_text_passwd", "lock_passwd")
_ADDED = (KEYS, "sudo", "doas")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _name(key: str, item: Any) -> str:
    if key == "timezone":
        return key
    if isinstance(item, dict):
        item = item.get("path" if key == "write_files" else "name", item)
    return f"{key} {item if isinstance(item, str) else json.dumps(item)}"


def entries(config: Config, key: str) -> dict[str, list[Any]]:
    """The items under a LIVE key, by a name for the file, account or package that they are about."""
    found: dict[str, list[Any]] = {}
    for item in _listed(config.get(key)):
        found.setdefault(_name(key, item), []).append(item)
    return found


def is_safe(config: Config, key: str, items: list[Any]) -> bool:
    """Whether applying an entry twice does no harm, and it can be seen to have worked."""
    if key == "write_files":
        # cloud-init reports no failure for a `source` that it cannot fetch.
        whole = all(isinstance(it, dict) and it.get("path") and "source" not in it for it in items)
        return whole and not items[0].get("append")
    if key == "users":
        named = all(isinstance(it, str) or (isinstance(it, dict) and "name" in it) for it in items)
        return named and not ("user" in config and "default" in items)
    return True


def _safe(config: Config) -> list[str]:
    return [name for key in LIVE for name, items in entries(config, key).items() if is_safe(config, key, items)]


def _account(items: list[Any]) -> dict[str, Any]:
    fields = (pair for item in reversed(items) if isinstance(item, dict) for pair in item.items())
    return {field.replace("-", "_"): value for field, value in fields if field != "name"}


def _edits(old: Config, new: Config) -> Iterator[tuple[str, str, str]]:
    """A key, the entry that is applied if any is, and the words for what a running machine does not get."""
    for key in changed_keys(old, new):
        if key not in LIVE:
            yield (key, key, "") if key == KEYS else (key, "", key)
            continue
        before, after = entries(old, key), entries(new, key)
        for name in changed_keys(before, after):
            if name not in after:
                yield key, "", f"removal from {key}" if key != "timezone" else "removal of timezone"
            elif not is_safe(new, key, after[name]):
                yield key, "", f"{key} with append or source" if key == "write_files" else key
            elif key == "users" and name in before:
                yield from _account_edits(name, _account(before[name]), _account(after[name]))
            else:
                yield key, name, ""


def _account_edits(name: str, old: Config, new: Config) -> Iterator[tuple[str, str, str]]:
    for field in changed_keys(old, new):
        was, now = _listed(old.get(field)), _listed(new.get(field))
        if field == "lock_passwd" or (field in _SET and now):
            yield "users", name, ""
        elif field in _ADDED:
            if any(not any(same(each, other) for other in was) for each in now):
                yield "users", name, ""
            if any(not any(same(each, other) for other in now) for each in was):
                yield "users", "", f"removal from a user's {field}"
        else:
            yield "users", "", f"a user's {field}"


def _shown(words: list[str]) -> str | None:
    return f" ({some(list(dict.fromkeys(words)), 20)})" if words else None


def applied(old: Config, new: Config) -> str | None:
    return _shown([key for key, name, _ in _edits(old, new) if name])


def unreached(old: Config, new: Config) -> str | None:
    return _shown([words for _, _, words in _edits(old, new) if words])


def with_due(plan: "Plan", previous: "Plan | None") -> "Plan":
    """With `cloud_init_due`. A node that an earlier release made has nothing due until cloudInit is edited."""
    kept, due = _kept(plan, previous), {}
    before = {node.name: previous.cloud_config(node) for node in previous.nodes} if previous else {}
    for node in plan.nodes:
        config, wanted = plan.cloud_config(node), set()
        safe = _safe(config)
        if safe and node.name in kept:
            wanted = {*kept[node.name], *(name for _, name, _ in _edits(before[node.name], config) if name in safe)}
        whole = plan.backend_spec.containers and (wanted or node.name not in kept)
        if names := tuple(name for name in safe if whole or name in wanted):
            due[node.name] = names
    return plan.model_copy(update={"cloud_init_due": due})


def with_unfinished(plan: "Plan", unfinished: "Plan") -> "Plan":
    """Also what an unfinished run may have applied, so that taking its edit back reaches the nodes."""
    kept, due = _kept(plan, unfinished), {}
    for node in plan.nodes:
        wanted = {*kept.get(node.name, ()), *plan.cloud_init_due.get(node.name, ())}
        if names := tuple(name for name in _safe(plan.cloud_config(node)) if name in wanted):
            due[node.name] = names
    return plan.model_copy(update={"cloud_init_due": due})


def _kept(plan: "Plan", earlier: "Plan | None") -> dict[str, tuple[str, ...]]:
    """What was due on each machine that stays."""
    if not earlier:
        return {}
    births = {node.name: node.birth for node in earlier.nodes}
    return {n.name: earlier.cloud_init_due.get(n.name, ()) for n in plan.nodes if births.get(n.name) == n.birth}


def pending(plan: "Plan") -> Iterator[str]:
    lacking = [
        node.name for node in plan.nodes if node.name not in plan.cloud_init_due and _safe(plan.cloud_config(node))
    ]
    if plan.backend_spec.containers and lacking:
        yield (
            f"cluster.cloudInit: was never applied to {some(lacking)}; "
            "add or edit a file, user, package or the time zone, and they get all of it"
        )
