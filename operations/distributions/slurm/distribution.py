"""Slurm's life cycle. Joining only marks a node; `settle` gives all members the one slurm.conf and starts them."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import yaml

from kubewright.model import slurm_conf
from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.model.run import Job, Watch
from kubewright.model.slurm_conf import Roster
from kubewright.model.words import some
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.clients.ssh import Ssh, Unreachable, WrongHostKey
from kubewright.operations.distributions import linux_settings
from kubewright.operations.distributions.base import DISRUPTED, Presence
from kubewright.operations.distributions.linux import Linux
from kubewright.operations.distributions.linux_scripts import STATE, lines
from kubewright.operations.distributions.linux_settings import Setting
from kubewright.operations.distributions.slurm import folders, settings, software
from kubewright.operations.distributions.slurm.controller import Controller, NoController, named, read_states
from kubewright.operations.distributions.slurm.settings import MEMBER
from kubewright.operations.distributions.slurm.software import daemon
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import NotYet, hide, say, together, wait

_PRESENCE = f"if [ -e {MEMBER} ]; then echo member; else echo blank; fi"
_UNFIT = frozenset(("NOT_RESPONDING", "UNKNOWN", "INVALID_REG"))


class Slurm(Linux):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        hide(settings.munge_key(job.identity))
        planes = [node for node in (*self.plan.nodes, *job.run.departing) if node.is_control_plane]
        self._planes, self._patience = planes, self.plan.rollout.health_timeout

    @cached_property
    def controller(self) -> Controller:
        return Controller(self.plan, self.ssh, self._planes)

    def _planned(self) -> str:
        return slurm_conf.render(self.plan, Roster().following(self.plan))

    def show(self, node: Node, secrets: bool) -> str:
        files = {"slurm.conf": self._planned(), "cgroup.conf": slurm_conf.cgroups(self.plan)}
        return f"{yaml.safe_dump(files, default_style='|', sort_keys=False)}---\n{super().show(node, secrets)}"

    def findings(self) -> list[Finding]:
        """Only Slurm knows its settings, and each release has others."""
        standing = {node.name: node for node in (*self._planes, *self.job.run.rebuilding)}
        for node in (node for node in standing.values() if node.name not in self.job.run.creating):
            if self.job.run.established and node.is_control_plane and self._answers_as_member(node):
                tried = self.ssh.run(node, "checking slurm.conf", settings.parses(self._planned()), check=False)
                said = " ".join(tried.err.splitlines()[:1]).removeprefix("scontrol: ")
                problem = f"cluster.slurm: the Slurm on {node.name} cannot read it ({said})"
                return [Finding(problem, "look the setting up in `man slurm.conf`")] if tried.code else []
        return []

    def _answers_as_member(self, node: Node) -> bool:
        try:
            return self.probe(node) is Presence.MEMBER
        except WrongHostKey:  # an unfinished run has replaced it
            return False

    def probe(self, node: Node) -> Presence:
        return self.presence(node, _PRESENCE)

    def provision(self, node: Node) -> None:
        self.update(node)  # first, for the site's proxy and CAs
        self.work(node, "packages", lines(software.install(node), folders.state_packages(self.plan, node)))

    def bootstrap(self, node: Node, snapshot: Path | None) -> None:
        self.register(node)

    def join(self, node: Node, via: Node) -> None:
        if not node.is_control_plane:
            self._resize(node)
        self.register(node)

    def register(self, node: Node) -> None:
        self.ssh.run(node, "join", f"mkdir -p {STATE}\ntouch {MEMBER}")

    def _resize(self, node: Node) -> None:
        self.controller.revise(lambda roster: roster.following(self.plan, idle=node.name))

    def _inspect(self, node: Node, roster: Roster | None) -> tuple[str, list[Setting], list[str]]:
        """What the node has applied, which of Slurm's settings it is due, and why."""
        found = self.ask(node, {"applied": linux_settings.APPLIED, "faults": settings.faults(self.plan, node)})
        faults = dict(line.split(" ", 1) for line in reversed(found["faults"].splitlines()))
        wanted = settings.for_member(self.plan, node, roster, self.job.identity) if roster else []
        outstanding = linux_settings.outstanding(wanted, found["applied"])
        reasons = [*linux_settings.reasons(outstanding), *faults.values()]
        return found["applied"], [each for each in wanted if each in outstanding or each.name in faults], reasons

    def pending(self, node: Node) -> Pending:
        roster = None
        with suppress(NoController):  # which is that node's ailment
            roster = self.controller.roster().following(self.plan)
        applied, _, reasons = self._inspect(node, roster)
        linux = linux_settings.pending(self.settings(node), applied)
        known, resized = roster and roster.worker(node.name), []
        if known and known.size != (size := slurm_conf.worker(self.plan, node).size):
            resized = [f"{known.size} -> {size}"]
        return Pending((*linux.live, *reasons), (*linux.disruptive, *resized))

    def upgrade(self, node: Node) -> None:
        self.before_restart(node)
        self._resize(node)

    def settle(self, members: Sequence[Node]) -> None:
        """Controllers first, then one worker, so that a file which breaks a daemon reaches few.

        New workers come last. Until they register they get no job, so none spans nodes that do not know each other.
        """
        before = self.controller.roster()
        roster = self.controller.revise(lambda it: it.following(self.plan))
        listed = {each.name for each in roster.hosts}
        members = [node for node in members if node.name in listed]
        found = dict(zip((n.name for n in members), together(lambda n: self._inspect(n, roster), members), strict=True))

        def publish(node: Node) -> None:
            due = found[node.name][1]
            say(node.name, f"configuring Slurm: {', '.join(each.reason for each in due)}")
            self.work(node, "configuring Slurm", linux_settings.apply(due, patient=False))

        due = [node for node in members if found[node.name][1]]
        planes = [node for node in due if node.is_control_plane]
        if before.controllers[:1] not in ((), roster.controllers[:1]):  # or two would write one state, each as primary
            together(lambda node: self.work(node, "handover", "systemctl stop slurmctld"), planes)
        workers = [node for node in due if not node.is_control_plane]
        serving = [node for node in workers if not any(each.name == "munge" for each in found[node.name][1])]
        for group in (*([node] for node in planes), serving[:1], serving[1:], [n for n in workers if n not in serving]):
            together(publish, group)

    def ailment(self, node: Node) -> str:
        questions = {"faults": settings.faults(self.plan, node), "answers": f"{settings.answers(node)} && echo yes"}
        if not node.is_control_plane:
            questions["state"] = f"timeout 8 scontrol show node {node.name}"
        try:
            found = self.ask(node, questions, timeout=60)
        except NodeError as error:
            return error.problem
        if found["faults"]:
            return found["faults"].splitlines()[0].partition(" ")[2]
        if not found["answers"]:
            return f"{daemon(node)} does not answer"
        if node.is_control_plane:
            return ""
        if not (state := read_states(found["state"]).get(node.name)):
            return "it reaches no controller that knows it"
        return f"the controller has it as {'+'.join(sorted(state.flags))}" if state.flags & _UNFIT else ""

    def cordons(self) -> dict[str, str]:
        return {name: state.cause for name, state in self.controller.states().items() if state.is_out}

    def drain(self, nodes: Sequence[Node]) -> None:
        for node in (node for node in nodes if node.is_control_plane):
            self._require_other_controller(node)
        if not (workers := [node for node in nodes if not node.is_control_plane]):
            return
        subject = some([node.name for node in workers])
        states = wait(subject, "the controller", self.controller.states, self._patience, interval=1)
        if not (workers := [node for node in workers if node.name in states]):
            return
        roster = self.controller.roster()
        leaving = [node.name for node in workers if not self.job.run.plan.node(node.name)]
        staying = roster.following(self.plan).without(*leaving)
        self.controller.require_unused(set(roster.partitions) - set(staying.partitions), "--states=PENDING")
        # One that someone else has drained keeps their reason, and so stays drained afterwards.
        if fresh := [node.name for node in workers if not states[node.name].is_out]:
            self.controller.drain(fresh, DISRUPTED)
        say(subject, "draining")

        def idle() -> None:
            states = self.controller.states()
            # The jobs of a node that has died never end.
            silent = [node for node in workers if "NOT_RESPONDING" in states[node.name].flags]
            alive = [node.name for node in workers if node not in silent or self.probe(node) is Presence.MEMBER]
            if alive and (jobs := self.controller.jobs(f"--nodelist={','.join(alive)}")):
                raise NotYet(f"{named(jobs)} still running")

        try:
            wait(subject, "the drain", idle, self.plan.rollout.drain_timeout, interval=1)
        except KubewrightError as error:
            with suppress(KubewrightError):  # then the next run does it
                together(self.resume, workers)
            raise KubewrightError(
                f"{error}. It takes jobs again; let those end or cancel them, or raise rollout.drainTimeout"
            ) from None

    def _require_other_controller(self, node: Node) -> None:
        others = [each for each in self.plan.control_planes if each.name != node.name]
        if not others or self.ailment(node):  # one that serves nothing can go
            return

        def serving() -> None:
            if ailment := self.ailment(others[0]):
                raise NotYet(f"{others[0].name}: {ailment}; run `kubewright repair`, or rebuild that one first")

        wait(node.name, "the other controller", serving, self._patience, interval=1)

    def resume(self, node: Node, whoever: bool = False) -> None:
        state = None if node.is_control_plane else self.controller.states(node.name).get(node.name)
        if state and state.is_out and (whoever or state.cause == DISRUPTED):
            ailing = self.ailment(node)
            self.controller.resume(node.name)
            if not ailing:  # one that ails has its restart still to come
                self._await_registered(node)

    def _await_registered(self, node: Node) -> None:
        """Slurm has a resumed node as silent, and gives it no job, until it has registered again."""

        def registered() -> None:
            if "NOT_RESPONDING" in self.controller.states(node.name)[node.name].flags:
                raise NotYet("it has not registered again")

        wait(node.name, "the controller to hear from it", registered, self._patience)

    def reset(self, node: Node) -> None:
        """slurmctld saves its state as it stops."""
        stop = f"rm -f {settings.WANTED}/{daemon(node)}.service\nsystemctl stop {daemon(node)} munge"
        self.work(node, "reset", lines(stop, f"rm -f {MEMBER} {settings.KEY} {settings.CONF}"))

    def forget(self, node: Node) -> None:
        self.controller.revise(lambda roster: roster.without(node.name))

    @staticmethod
    def is_member(watch: Watch) -> bool:
        """The node says. A dead one cannot, so silence counts once a controller shows that the network is there."""
        assert watch.login, "a guard without Kubernetes has one"
        login, node = watch.login, watch.login.of(watch.node)
        try:
            return Ssh(login.identity).run(node, "probe", _PRESENCE, timeout=30).out.strip() == "member"
        except WrongHostKey:
            return False  # it is gone, and its successor has the address
        except Unreachable:
            if node.address in watch.servers:
                return False  # a silent controller holds no job, and may be the only one
        for address in watch.servers:
            with suppress(OSError), socket.create_connection((address, 22), timeout=5):
                return False
        raise Unavailable("neither it nor a controller answers")

    def logs(self, node: Node) -> str:
        return self.report(node, f"journalctl -b -q --no-pager -o cat -n 12 -u {daemon(node)} -u munge")
