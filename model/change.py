"""What `up` does to one node or add-on."""

from collections.abc import Iterable

from kubewright.model.plan import Action, Frozen

STRONGEST_FIRST: tuple[Action, ...] = ("rebuild", "upgrade", "migrate", "restart", "update")


class Change(Frozen):
    """What `up` does to one node, or to one add-on."""

    node: str | None = None
    addon: str | None = None
    action: Action
    reason: str
    data_loss: bool = False  # a data disk is deleted, or what a release keeps
    wave: int | None = None  # of a node: its turn, from 1. Nodes with the same number go together
    certain: bool = True  # False: the most that may happen, where only the stack's state could tell

    @property
    def subject(self) -> str:
        return self.node or f"add-on {self.addon}"


def strongest(found: Iterable[tuple[Action, str]]) -> tuple[Action, str]:
    ordered = sorted(found, key=lambda each: STRONGEST_FIRST.index(each[0]))
    return ordered[0][0], ", ".join(reason for _, reason in ordered)
