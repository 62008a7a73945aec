"""Compares two versions of a stack file without the stack's state.

A file does not say what a held node is like, nor which version a chart was given by default. An edit that makes either
matter is reported as the most that it may do.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from kubewright.model import waves
from kubewright.model.changes import Change, changes
from kubewright.model.charts import BUILT_IN
from kubewright.model.config.stack import read_config
from kubewright.model.plan import Plan
from kubewright.model.refusals import refusals
from kubewright.model.report import Consequences
from kubewright.model.versions import order

_ASK = "`plan --stack` can tell"


def compare_files(
    old_config: Mapping[str, Any], old: Plan, new_config: Mapping[str, Any], new: Plan
) -> tuple[list[Change], list[str]]:
    """The changes and the refusals. `old` was parsed with no previous Plan, and `new` with `old`."""
    before, after = old.addons.releases(), new.addons.releases()
    pinned = {
        name: version
        for name in sorted(_with_version(new_config) - _with_version(old_config))
        if name in before and before[name].version and (version := after[name].version) and not after[name].install_only
    }
    # Of the defaults that the stack may have, the nearest: only what is wrong from all of them is refused.
    nearest = {
        name: sorted([BUILT_IN[name].first_default, version, BUILT_IN[name].default], key=order)[1]
        for name, version in pinned.items()
    }
    doubts = {each.subject: each for each in (*_released(old, new), *_upgrades(pinned))}
    found = []
    certain = changes(_at(old, pinned), new)
    for change in certain:
        if doubt := doubts.pop(change.subject, None):
            stronger = change if change.action == "rebuild" else doubt
            both = {"reason": f"{change.reason}; {doubt.reason}", "data_loss": change.data_loss or doubt.data_loss}
            found.append(stronger.model_copy(update=both))
        else:
            found.append(change)
    ordered = waves.in_order([*found, *doubts.values()], old, new)
    return Consequences(ordered, certain.unreached), refusals(_at(old, nearest), new)


def _with_version(config: Mapping[str, Any]) -> set[str]:
    addons = read_config(config)[0].addons
    given = {name: getattr(addons, own.field) for name, own in BUILT_IN.items()}
    return {name for name, chart in given.items() if chart and "version" in chart.model_fields_set}


def _at(plan: Plan, versions: Mapping[str, str]) -> Plan:
    releases = plan.addons.releases()
    charts = {BUILT_IN[name].field: releases[name].model_copy(update={"version": versions[name]}) for name in versions}
    return plan.model_copy(update={"addons": plan.addons.model_copy(update=charts)})


def _released(old: Plan, new: Plan) -> Iterator[Change]:
    for node in new.nodes:
        if node.name in old.rollout.hold and node.name not in new.rollout.hold:
            # The machine may have data disks that both files have dropped, which then need this consent.
            loss = bool(node.disks) or node.name in new.rollout.allow_data_loss
            reason = (
                "released from rollout.hold, so edits made meanwhile may update, restart, upgrade or rebuild it, "
                f"and a rebuild wipes its {'system and data disks' if loss else 'disk'}; {_ASK}"
            )
            yield Change(node=node.name, action="rebuild", reason=reason, data_loss=loss, certain=False)


def _upgrades(pinned: Mapping[str, str]) -> Iterator[Change]:
    for name, version in pinned.items():
        reason = f"version {version}, unless the stack has it already: the old file names none; {_ASK}"
        yield Change(addon=name, action="upgrade", reason=reason, certain=False)
