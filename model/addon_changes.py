"""What `up` does to each add-on."""

from collections.abc import Iterator
from typing import cast

from kubewright.model import corrections
from kubewright.model.change import Change, strongest
from kubewright.model.charts import BUILT_IN
from kubewright.model.compare import changed_keys
from kubewright.model.effects import declared
from kubewright.model.plan import Action, Chart, Plan
from kubewright.model.words import some

_Found = Iterator[tuple[Action, str]]
_VOLCANO_LOSS = "every Volcano job and queue is deleted"  # its CRDs are ordinary templates


def addon_changes(old: Plan | None, new: Plan) -> Iterator[Change]:
    before, after = old.addons.releases() if old else {}, new.addons.releases()
    was, now = old.network.load_balancers if old else (), new.network.load_balancers
    if was != now:
        action: Action = "update" if was and now else "add" if now else "remove"
        yield Change(addon="load-balancers", action=action, reason=f"addresses {some(now or was)}")
    for name, chart in after.items():
        if name not in before:
            yield Change(
                addon=name, action="add", reason=f"version {chart.version}" if chart.version else "local chart"
            )
        elif found := list(_release(before[name], chart)):
            action, reason = strongest(found)
            loss = _loss(name) if action == "rebuild" else ""
            yield Change(addon=name, action=action, reason=reason + (loss and f"; {loss}"), data_loss=bool(loss))
    for name in before:
        if name not in after:
            loss = _VOLCANO_LOSS if name == "volcano" else "its objects are deleted"
            yield Change(addon=name, action="remove", reason=f"no longer in the config; {loss}")


def _loss(release: str) -> str:
    """What installing it again does not bring back."""
    if release == "volcano":
        return _VOLCANO_LOSS
    return "" if release in BUILT_IN else "any volume claims and CRDs among its templates are deleted"


def _release(was: Chart, chart: Chart) -> _Found:
    before, after, edits = was.model_dump(), chart.model_dump(), dict(declared(type(chart)))
    for field in changed_keys(before, after):
        if chart.install_only and field in ("repo", "chart", "version", "values", *corrections.IN_VALUES):
            continue
        if edit := edits.get(field):
            yield cast(Action, edit.effect), f"{edit.subject}{edit.show(before[field], after[field])}"
        elif field in corrections.WORDS and after[field]:
            yield "update", corrections.WORDS[field]
        elif isinstance(before.get(field), dict) and isinstance(after.get(field), dict):
            yield "update", f"{field.replace('_', ' ')} ({some(changed_keys(before[field], after[field]))})"
        elif field not in ("depends_on", "beside_kube_proxy", *corrections.WORDS):
            yield "update", field.replace("_", " ")
