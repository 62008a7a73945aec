"""What `up` does to each add-on."""

from collections.abc import Iterator
from typing import cast

from kubewright.model import corrections
from kubewright.model.addons import load_balancers
from kubewright.model.change import Change, strongest
from kubewright.model.charts import BUILT_IN
from kubewright.model.compare import changed_keys
from kubewright.model.effects import declared
from kubewright.model.plan import Action, Chart, Plan
from kubewright.model.plan.addons import Manifests
from kubewright.model.words import some

_Found = Iterator[tuple[Action, str]]
_VOLCANO_LOSS = "every Volcano job and queue is deleted"  # its CRDs are ordinary templates


def addon_changes(old: Plan | None, new: Plan) -> Iterator[Change]:
    before, after = old.addons.releases() if old else {}, new.addons.releases()
    yield from _load_balancers(old, new)
    for name, chart in sorted(after.items(), key=lambda each: each[1].stage != "network"):
        if name not in before:
            yield Change(addon=name, action="add", reason=_content(chart))
        elif found := list(_release(before[name], chart)):
            action, reason = strongest(found)
            loss = _loss(name, before[name]) if action == "rebuild" else _claims(before[name], chart)
            yield Change(addon=name, action=action, reason=reason + (loss and f"; {loss}"), data_loss=bool(loss))
    for name, was in before.items():
        if name not in after:
            loss = _VOLCANO_LOSS if name == "volcano" else "its objects are deleted"
            if was.stage == "network" and new.network.cni == "none":
                loss += ", and the pod network if it is that"
            yield Change(
                addon=name, action="remove", reason=f"no longer in the config; {loss}", data_loss=bool(_claims(was))
            )


def _load_balancers(old: Plan | None, new: Plan) -> Iterator[Change]:
    was, now = old.network.load_balancers if old else (), new.network.load_balancers
    if not (old and was and now):
        if was or now:
            yield Change(
                addon="load-balancers", action="add" if now else "remove", reason=f"addresses {some(now or was)}"
            )
        return
    before, after = ([*plan.network.objects_of_pools.items()] for plan in (old, new))
    edits = {
        f"addresses {some(now)}": [(n, it.blocks) for n, it in before] != [(n, it.blocks) for n, it in after],
        "selectors, outside which Services lose their addresses": any(
            name == other and one.selector != two.selector for name, one in before for other, two in after
        ),
        "L2 announcements": load_balancers.selectors(old, "l2") != load_balancers.selectors(new, "l2"),
        "BGP": (old.network.bgp, load_balancers.selectors(old, "bgp"))
        != (new.network.bgp, load_balancers.selectors(new, "bgp")),
    }
    if reason := ", ".join(what for what, edited in edits.items() if edited):
        kept = {block for _, it in after for block in it.blocks}
        if dropped := [block for _, it in before for block in it.blocks if block not in kept]:
            reason += f"; Services in {some(dropped)} may get other addresses"
        yield Change(addon="load-balancers", action="update", reason=reason)


def _content(chart: Chart) -> str:
    if isinstance(chart, Manifests):
        return some(list(chart.objects))
    return f"version {chart.version}" if chart.version else "local chart"


def _claims(was: Chart, now: Chart | None = None) -> str:
    """The volume claims that leave a set of manifests."""
    if not isinstance(was, Manifests) or (now and not isinstance(now, Manifests)) or (now and now.install_only):
        return ""
    kept = set(map(now.place, now.members)) if isinstance(now, Manifests) else set()
    gone = [it for it in was.members if it.startswith("PersistentVolumeClaim ") and was.place(it) not in kept]
    return f"deletes {some(gone)}" if gone else ""


def _objects(was: Manifests, now: Manifests) -> str:
    signs = {
        name: "+" if name not in was.objects else "~" if name in now.objects else "-"
        for name in changed_keys(was.objects, now.objects)
    }
    left = [name for name in was.definitions if name not in now.objects]
    edits = [sign + name for name, sign in signs.items() if name not in left]
    return ", ".join(
        [*([f"objects ({some(edits)})"] if edits else []), *([f"leaves {some(left)} in place"] if left else [])]
    )


def _loss(release: str, was: Chart) -> str:
    """What installing it again does not bring back."""
    if isinstance(was, Manifests):
        return _claims(was)
    if release == "volcano":
        return _VOLCANO_LOSS
    return "" if release in BUILT_IN else "any volume claims and CRDs among its templates are deleted"


def _release(was: Chart, chart: Chart) -> _Found:
    before, after, edits = was.model_dump(), chart.model_dump(), dict(declared(type(chart)))
    for field in changed_keys(before, after):
        if chart.install_only and field in ("repo", "chart", "version", "values", "objects", *corrections.IN_VALUES):
            continue
        if edit := edits.get(field):
            yield cast(Action, edit.effect), f"{edit.subject}{edit.show(before[field], after[field])}"
        elif field == "objects" and isinstance(was, Manifests) and isinstance(chart, Manifests):
            yield "update", _objects(was, chart)
        elif field in corrections.WORDS and after[field]:
            yield "update", corrections.WORDS[field]
        elif isinstance(before.get(field), dict) and isinstance(after.get(field), dict):
            yield "update", f"{field.replace('_', ' ')} ({some(changed_keys(before[field], after[field]))})"
        elif field not in ("depends_on", "beside_kube_proxy", *corrections.WORDS):
            yield "update", field.replace("_", " ")
