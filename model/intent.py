"""Decides whether there is anything to do, and if so, what the new run is."""

from dataclasses import dataclass
from datetime import date, timedelta

from kubewright.model.changes import Change, changes
from kubewright.model.cloud_init_edits import with_unfinished
from kubewright.model.dropped import Dropped, dropped
from kubewright.model.errors import ConfigError
from kubewright.model.history import History
from kubewright.model.plan import Plan
from kubewright.model.refusals import refusals
from kubewright.model.run import Run

# Certificates on nodes last 365 days. Two days less keeps one issued today, on any clock, from counting as due.
_FRESH = timedelta(days=363)
_DUE = timedelta(days=180)


@dataclass(frozen=True)
class Intent:
    run: Run
    text: str  # the run as stored; the earlier bytes when nothing changed, so that no release of ours causes a diff
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()  # edits that only new machines get, and why else the steps will run
    taken_out: tuple[str, ...] = ()  # members that the `take-out` step removes before their machines are replaced


def decide(plan: Plan, history: History, today: date, supplied_identity: str | None = None) -> Intent:
    """Raises ConfigError for a change that cannot be made safely."""
    last, standing = history.intent, history.standing
    if last and history.machines and last.supplied_identity != supplied_identity:
        raise ConfigError(["identity: cannot be added, changed or removed while machines exist; put it back as it was"])
    # A restore brings back a cluster that ran, whatever a new one would be refused.
    restoring = bool(last and last.restoring and not history.finished)
    running = standing if history.established else None
    if (running or not restoring) and (refused := refusals(running, plan)):
        raise ConfigError(refused)

    if last and not history.finished:
        plan = with_unfinished(plan, last.plan)
    before = {node.name: node for node in standing.nodes} if standing else {}
    planned = {node.name: node for node in plan.nodes}
    creating = tuple(name for name in planned if name not in history.machines)
    departing = tuple(node for name, node in before.items() if name not in planned)
    rebuilding = tuple(node for name, node in before.items() if name in planned and planned[name].birth != node.birth)
    stopped = tuple(name for name in planned if name in history.machines and not history.machines[name].running)
    renewing = last is not None and last.renew_before - today < _DUE
    work = creating or departing or rebuilding or stopped or renewing
    if last and history.finished and last.plan == plan and not work:
        # A run of 0.1.0 had no such step, and must not gain one.
        return Intent(last, history.intent_text, taken_out=_taken_out(last) if "take-out" in history.verbs else ())

    consequences = changes(standing, plan)
    run = Run(
        serial=last.serial + 1 if last else 1,
        plan=plan,
        established=history.established,
        departing=departing,
        rebuilding=rebuilding,
        creating=creating,
        stopped=stopped,
        disrupting=tuple(c.node for c in consequences if c.node and c.action in ("restart", "upgrade", "migrate")),
        dropped=_dropped(plan, history),
        renew_before=last.renew_before if last and not renewing else today + _FRESH,
        supplied_identity=supplied_identity,
        restoring=restoring,
    )
    notes = list(consequences.unreached)
    notes += [f"{name}: its machine is gone, and is made again" for name in creating if name in before]
    notes += [f"{name}: powered off, and is started" for name in stopped]
    if renewing and plan.distribution_spec.renews_certificates:
        notes.append("control planes: certificates are renewed, which restarts their pods one node at a time")
    if last and not history.finished:
        notes.append("the last run did not finish: this one completes or undoes it")
    return Intent(run, run.model_dump_json(exclude_none=True), tuple(consequences), tuple(notes), _taken_out(run))


def _dropped(plan: Plan, history: History) -> Dropped:
    if not (last := history.intent):
        return {}
    left = {n.name: (*last.dropped.get(n.name, ()), *(f"tag:{it}" for it in last.dropped_tags)) for n in plan.nodes}
    unsettled = not history.finished or last.plan.rollout.hold
    return dropped(plan, filter(None, (last.plan, history.standing)), left if unsettled else {})


def _taken_out(run: Run) -> tuple[str, ...]:
    members = run.rebuilding if run.established and run.plan.distribution_spec.clustered else ()
    return tuple(node.name for node in members if node.name not in run.creating)
