"""Decides whether there is anything to do, and if so, what the new run is."""

from dataclasses import dataclass
from datetime import date, timedelta

from kubewright.model import waves, whereabouts
from kubewright.model.changes import Change, changes
from kubewright.model.cloud_init_edits import with_unfinished
from kubewright.model.dropped import Dropped, dropped
from kubewright.model.errors import ConfigError
from kubewright.model.history import History
from kubewright.model.plan import Node, Plan
from kubewright.model.refusals import refusals
from kubewright.model.run import Run
from kubewright.model.words import some

# Certificates on nodes last 365 days. Two days less keeps one issued today, on any clock, from counting as due.
_FRESH = timedelta(days=363)
_DUE = timedelta(days=180)


@dataclass(frozen=True)
class Intent:
    run: Run
    text: str  # the run as stored; the earlier bytes when nothing changed, so that no release of ours causes a diff
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()  # edits that only new machines get, and why else the steps will run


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
        if running and (refused := _disks_of_unfinished(plan, history)):
            raise ConfigError(refused)
        plan = with_unfinished(plan, last.plan)
    before = {node.name: node for node in standing.nodes} if standing else {}
    planned = {node.name: node for node in plan.nodes}
    creating = tuple(name for name in planned if name not in history.machines)
    departing = tuple(node for name, node in before.items() if name not in planned)
    rebuilding = tuple(node for name, node in before.items() if name in planned and planned[name].birth != node.birth)
    stopped = tuple(name for name in planned if name in history.machines and not history.machines[name].running)
    renewing = last is not None and last.renew_before - today < _DUE
    moved, left = whereabouts.elsewhere(plan, history)
    strayed = sorted({name for name, _ in moved.items() ^ last.moved.items()}) if last else []
    work = creating or departing or rebuilding or stopped or renewing or strayed
    if last and history.finished and last.plan == plan and not work:
        return Intent(last, history.intent_text)

    first = first_in_line(history)
    consequences = changes(standing, plan, first)
    losing = [node.name for node in rebuilding if node.name not in creating]
    run = Run(
        serial=last.serial + 1 if last else 1,
        plan=plan,
        established=history.established,
        departing=departing,
        abandoned=_abandoned(history, {*before, *planned}),
        rebuilding=rebuilding,
        waves=waves.rebuilds(losing, running, plan, first) if running else (),
        in_line=tuple(first),
        creating=creating,
        stopped=stopped,
        disrupting=tuple(c.node for c in consequences if c.node and c.action in ("restart", "upgrade", "migrate")),
        dropped=_dropped(plan, history),
        moved=moved,
        left=left,
        images=whereabouts.images(plan, history),
        new_endpoint=bool(running and running.endpoint != plan.endpoint),
        renew_before=last.renew_before if last and not renewing else today + _FRESH,
        supplied_identity=supplied_identity,
        restoring=restoring,
    )
    notes = list(consequences.unreached)
    notes += [f"{name}: its machine is gone, and is made again" for name in creating if name in before]
    notes += [f"{name}: powered off, and is started" for name in stopped]
    notes += [f"{name}: was moved to {history.machines[name].host}" for name in strayed if name in moved]
    if renewing and plan.distribution_spec.renews_certificates:
        notes.append("control planes: certificates are renewed, which restarts their pods one node at a time")
    if last and not history.finished:
        notes.append("the last run did not finish: this one completes or undoes it")
    return Intent(run, run.model_dump_json(exclude_none=True), tuple(consequences), tuple(notes))


def _abandoned(history: History, known: set[str]) -> tuple[Node, ...]:
    """Such a node may have joined before its machine was lost."""
    last = history.intent
    earlier = (*last.abandoned, *last.plan.nodes) if last and not history.finished else ()
    return tuple({node.name: node for node in earlier if node.name not in known}.values())


def _disks_of_unfinished(plan: Plan, history: History) -> list[str]:
    """The last completed Plan lacks a disk that an unfinished run may have added, and that may have been used since."""
    if not (history.job and history.intent and history.job.run.serial == history.intent.serial):
        return []  # it did not get past `prepare`
    return [
        f"rollout.allowDataLoss: the unfinished run may have given {was.name} data disks "
        f"({some([disk.name for disk in lost])}), which this one deletes; list the node under rollout.allowDataLoss"
        for was in history.intent.plan.nodes
        if (node := plan.node(was.name))
        and node.birth == was.birth
        and node.name not in plan.rollout.allow_data_loss
        and (lost := was.disks_lost_to(node))
    ]


def _dropped(plan: Plan, history: History) -> Dropped:
    if not (last := history.intent):
        return {}
    left = {n.name: (*last.dropped.get(n.name, ()), *(f"tag:{it}" for it in last.dropped_tags)) for n in plan.nodes}
    unsettled = not history.finished or last.plan.rollout.hold
    return dropped(plan, filter(None, (last.plan, history.standing)), left if unsettled else {})


def first_in_line(history: History) -> list[str]:
    """The nodes that are, or may be, out of service. A rebuild begins with them."""
    stopped = [name for name, machine in history.machines.items() if not machine.running]
    if history.finished or not history.intent:
        return stopped
    # What the last run knew to be off, its steps may have started since; then their word is the later one.
    news = [name for name in stopped if name not in history.intent.stopped]
    return list(dict.fromkeys([*news, *history.in_line, *stopped]))
