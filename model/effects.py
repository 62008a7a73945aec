"""What changing a setting does. It is declared once, on the Plan's field, as `Annotated[int, Edit("restart", "cpu")]`.

The change list, the birth digest, the refusals of fixed settings and the reference are all read from there.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from kubewright.model.compare import changed_keys, same
from kubewright.model.words import some

if TYPE_CHECKING:
    from kubewright.model.plan import Node, Plan

Effect = Literal["update", "restart", "upgrade", "migrate", "rebuild", "new machines only", "fixed"]
Show = Callable[[Any, Any], str | None]


def arrow(spell: Callable[[Any], object] = str, unset: str = "none") -> Show:
    return lambda *values: " " + " -> ".join(unset if each is None else str(spell(each)) for each in values)


def keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    return f" ({some(changed_keys(old, new))})"


def just(text: str = "") -> Show:
    """For values that are long, or may be secret."""
    return lambda old, new: text


@dataclass(frozen=True, eq=False)
class Edit:
    effect: Effect
    key: str  # as the reference spells it
    words: str = ""  # how the change list names it; default: the key's last part
    show: Show = arrow()  # noqa: RUF009  # what follows those words; None where two values come to the same
    _: KW_ONLY
    also: str = ""  # another key that gives the same field
    of: Callable[[Any], Any] | None = None  # reads what counts from the field's model, where that is not its value
    fact: str = ""  # its name in the birth digest, where that is not the field's
    when: Callable[["Plan", "Plan"], object] | None = None  # the old and new Plans for which it is fixed
    note: str = ""  # for the reference, where it does not always apply

    @property
    def subject(self) -> str:
        return self.words or self.key.rpartition(".")[2]


class Value(NamedTuple):
    effect: str
    field: str
    value: Any


class Difference(NamedTuple):
    edit: Edit
    effect: str
    before: Any
    after: Any
    text: str


@cache
def declared(model: type[BaseModel]) -> list[tuple[str, Edit]]:
    fields = model.model_fields.items()
    return [(name, each) for name, field in fields for each in field.metadata if isinstance(each, Edit)]


def values(model: BaseModel, plan: "Plan", *effects: str) -> dict[Edit, Value]:
    """The settings of a Plan or Node, and of the sections directly in it, that have one of these effects in `plan`."""
    instead = {**plan.backend_spec.effects, **plan.distribution_spec.effects}
    # A node's `vm` counts in the Plan as that node sees it.
    sections = (each for name, each in vars(model).items() if isinstance(each, BaseModel) and name != "vm")
    return {
        edit: Value(effect, name, edit.of(owner) if edit.of else getattr(owner, name))
        for owner in (model, *sections)
        for name, edit in declared(type(owner))
        if (effect := edit.effect if edit.effect == "fixed" else instead.get(edit.key, edit.effect)) in effects
    }


def differences(old: BaseModel, new: BaseModel, plan: "Plan", *effects: str) -> Iterator[Difference]:
    earlier = values(old, plan, *effects)
    for edit, (effect, _, after) in values(new, plan, *effects).items():
        if edit not in earlier or (before := earlier[edit].value) == after or same(before, after):
            continue
        if (how := edit.show(before, after)) is not None:
            yield Difference(edit, effect, before, after, edit.subject + how)


def reaching(old: "Plan", was: "Node", new: "Plan", node: "Node", *effects: str) -> Iterator[Difference]:
    """The edits of one node: of its own record, and of the Plan as that node sees it."""
    yield from differences(was, node, new, *effects)
    yield from differences(old.seen_by(was), new.seen_by(node), new, *effects)
