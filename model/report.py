"""Plans and their consequences as text: for a terminal, for scripts, and for a pull request's comment."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from kubewright.model import folding
from kubewright.model.plan import Node, Plan
from kubewright.model.words import size

if TYPE_CHECKING:
    from kubewright.model.changes import Change

NOTHING = "No node or add-on changes."
_MAX_COMMENT = 60_000  # GitHub refuses a comment over 65,536 characters


class Consequences(list["Change"]):
    """The changes, and beside them the edits that are no action, because no running machine gets them."""

    def __init__(self, changes: Iterable["Change"], unreached: Iterable[str]) -> None:
        super().__init__(changes)
        self.unreached = tuple(map(_line, unreached))


def _unreached(changes: Sequence["Change"]) -> tuple[str, ...]:
    return changes.unreached if isinstance(changes, Consequences) else ()


def _line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _summary(changes: Sequence["Change"]) -> str:
    counts = Counter(f"{'to' if each.certain else 'may'} {each.action}" for each in changes)
    return ", ".join(f"{count} {words}" for words, count in counts.items())


def _loss(change: "Change") -> str:
    return "" if not change.data_loss else "DATA LOSS: " if change.certain else "POSSIBLE DATA LOSS: "


def _has_waves(changes: Sequence["Change"]) -> bool:
    """Whether they are worth a column. Without a rebuild, the order of the lines says enough."""
    return any(each.node and each.action == "rebuild" for each in changes) and any((it.wave or 0) > 1 for it in changes)


def _waves(like: Sequence["Change"]) -> str:
    numbers = sorted({change.wave for change in like if change.wave})
    return "" if not numbers else f"wave {numbers[0]}  " if len(numbers) == 1 else f"waves {numbers[0]}-{numbers[-1]}  "


def describe(changes: Sequence["Change"], most: int | None = None, more: str = "") -> str:
    """Beyond half of `most` lines, like changes share one. Beyond all, `more` says where the rest is.

    No loss of data is ever left out.
    """
    if not changes:
        return "\n".join([NOTHING, *_unreached(changes)])
    groups = folding.alike(changes) if most and len(changes) > most // 2 else [[change] for change in changes]
    shown = [like for place, like in enumerate(groups) if not most or place < most or like[0].data_loss]
    numbered = _has_waves(changes)
    waves = [_waves(like) if numbered else "" for like in shown]
    subjects = [folding.names([change.subject for change in like]) for like in shown]
    indent, width = max(map(len, waves)), max(map(len, subjects))
    lines = [
        f"  {wave:<{indent}}{like[0].action:<7}  {subject:<{width}}  {_loss(like[0])}{_line(folding.reason(like))}"
        for wave, subject, like in zip(waves, subjects, shown, strict=True)
    ]
    if left := len(changes) - sum(map(len, shown)):
        lines.append(f"  and {left} more: {more}")
    return "\n".join([f"Changes, in order ({_summary(changes)}):", *lines, *_unreached(changes)])


def _code(text: str) -> str:
    """In a code span nothing is a link, a mention or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {_line(text)} {fence}"


def markdown(changes: Sequence["Change"], refusals: Sequence[str] = ()) -> str:
    lines = ["**Refused.** `pulumi up` will change nothing.", ""] if refusals else []
    lines += [*(f"- {_code(refusal)}" for refusal in refusals), ""] if refusals else []
    if unreached := _unreached(changes):  # above the table, whose end may be cut
        lines += ["Edits for **new machines only**:", "", *(f"- {_code(each)}" for each in unreached), ""]
    if not changes:
        lines.append(NOTHING)
    else:
        losses = [change for change in changes if change.data_loss]
        disks = any(change.node and change.certain for change in losses)
        lost = " **Data disks are deleted.**" if disks else " **Data may be lost.**" if losses else ""
        lines += [f"Changes, in order: {_summary(changes)}.{lost}", ""]
        lines += ["| Action | Node or add-on | Why | Data loss |", "|---|---|---|---|"]
    numbered = _has_waves(changes)
    for change in changes:
        action, loss = (change.action, "**yes**") if change.certain else (f"may {change.action}", "**possible**")
        action += f" (wave {change.wave})" if change.wave and numbered else ""
        cells = (action, _code(change.subject), _code(change.reason), loss if change.data_loss else "no")
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    room = _MAX_COMMENT
    for index, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*lines[:index], "", f"{len(lines) - index} more lines: run `kubewright plan`."])
    return "\n".join(lines)


def node_summary(node: Node) -> dict[str, Any]:
    """A node in `kubewright plan --json`, and in the stack's `nodes` output."""
    return {
        "name": node.name,
        "pool": node.pool,
        "role": node.role,
        "address": node.address,
        "address6": node.address6,
        "host": node.host,
        "vmId": node.vm_id,
        "cpu": node.cpu,
        "memoryMiB": node.memory_mib,
        "diskGiB": node.disk_gib,
    }


def table(rows: Sequence[dict[str, str]]) -> str:
    """Keys are the titles. A column that is empty throughout is left out."""
    used = [title for title in rows[0] if any(row[title] for row in rows)]
    rows = [{title: title for title in used}, *rows]
    widths = {title: max(len(row[title]) for row in rows) for title in used}
    return "\n".join("  ".join(row[title].ljust(widths[title]) for title in used).rstrip() for row in rows)


def node_table(plan: Plan) -> str:
    rows = [
        {
            "NODE": node.name,
            "ROLE": node.role,
            "ADDRESS": node.address,
            "ADDRESS6": node.address6 or "",
            "HOST": node.host or "",
            "VM": str(node.vm_id or ""),
            "CPU": str(node.cpu),
            "MEMORY": size(node.memory_mib),
            "DISKS": " + ".join(f"{gib}Gi" for gib in (node.disk_gib, *(disk.size_gib for disk in node.disks))),
        }
        for node in plan.nodes
    ]
    talos = next((node.talos.version for node in plan.nodes if node.talos and node.name not in plan.rollout.hold), "")
    system = f"{plan.distribution_spec.title} {talos}".strip()
    what = system if plan.distribution_spec.clustered else "machines only"
    if plan.has_kubernetes:
        what = f"Kubernetes {plan.kubernetes_version} with {system} at {plan.endpoint}"
    releases = [f"{name} {chart.version or '(local)'}" for name, chart in plan.addons.releases().items()]
    addons = [f"Add-ons: {', '.join(releases)}"] if releases else []
    return "\n".join([f"{plan.name} on {plan.backend}: {what}", *addons, "", table(rows)])
