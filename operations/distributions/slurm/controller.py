"""What the controller knows and is told, through Slurm's own commands on a control plane."""

import re
import threading
from collections.abc import Callable, Collection, Sequence
from shlex import quote
from typing import NamedTuple

from kubewright.model.errors import NodeError
from kubewright.model.plan import Node, Plan
from kubewright.model.slurm_conf import STATE_FOLDER, Roster
from kubewright.model.words import some
from kubewright.operations.clients.ssh import Ssh, WrongHostKey
from kubewright.operations.distributions.base import DISRUPTED
from kubewright.operations.distributions.linux_scripts import lines
from kubewright.operations.distributions.slurm import folders
from kubewright.operations.distributions.slurm.settings import MEMBER
from kubewright.operations.reporting.progress import NotYet

_ROSTER = f"{STATE_FOLDER}/kubewright-roster.json"


class NoController(NotYet):
    """None of the control planes could do it."""


class State(NamedTuple):
    flags: frozenset[str]  # such as IDLE, DRAIN and NOT_RESPONDING
    reason: str

    @property
    def is_out(self) -> bool:
        """Until someone resumes it. A node that is down for its silence comes back by itself."""
        return "DRAIN" in self.flags or ("DOWN" in self.flags and "NOT_RESPONDING" not in self.flags)

    @property
    def cause(self) -> str:
        """While a node's GPUs change, Slurm writes its own reason over ours, and keeps it once they are all there."""
        return DISRUPTED if self.reason.startswith("gres/gpu") and "INVALID_REG" not in self.flags else self.reason


class Job(NamedTuple):
    number: str
    user: str
    name: str

    def __str__(self) -> str:
        return f"{self.number} ({self.name[:40]}, of {self.user})"


def named(jobs: Sequence[Job]) -> str:
    return f"job{'s' * (len(jobs) > 1)} {some(list(map(str, jobs)), 10)}"


def read_states(shown: str) -> dict[str, State]:
    """From `scontrol show node`."""
    found = {}
    for name, text in re.findall(r"^NodeName=(\S+)(.*?)(?=^NodeName=|\Z)", shown, re.MULTILINE | re.DOTALL):
        state = re.search(r"^ +State=(\S+)", text, re.MULTILINE)
        reason = re.search(r"^ +Reason=(.*?)(?: \[\S+@\S+\])?$", text, re.MULTILINE)
        # Older releases mark silence with a star.
        flags = state[1].replace("*", "+NOT_RESPONDING").split("+") if state else ["UNKNOWN"]
        found[name] = State(frozenset(flags), reason[1] if reason else "")
    return found


class Controller:
    def __init__(self, plan: Plan, ssh: Ssh, nodes: Sequence[Node]) -> None:
        self._plan, self._ssh, self._nodes = plan, ssh, nodes
        self._lock = threading.RLock()  # sshd allows a connection only ten sessions at once
        self._roster: Roster | None = None

    def _run(self, script: str) -> str:
        reasons, member = [], f"[ -e {MEMBER} ] || {{ echo 'it is not set up' >&2; exit 1; }}"
        for node in self._nodes:
            try:
                with self._lock:
                    return self._ssh.run(node, "asking Slurm", lines(member, script), timeout=150).out
            except WrongHostKey:
                raise
            except NodeError as error:
                reasons.append(f"{node.name}: {error.log.strip().rpartition(chr(10))[2] or error.problem}")
        raise NoController(f"no controller answers ({'; '.join(reasons)})")

    def roster(self) -> Roster:
        with self._lock:
            if self._roster is None:
                read = f"{folders.AS_SLURM} sh -c '[ ! -e {_ROSTER} ] || cat {_ROSTER}'"
                self._roster = Roster.model_validate_json(
                    self._run(lines(folders.mount_state(self._plan), read)) or "{}"
                )
            return self._roster

    def revise(self, edit: Callable[[Roster], Roster]) -> Roster:
        with self._lock:
            if (roster := edit(before := self.roster())) != before:
                if gone := set(before.partitions) - set(roster.partitions):
                    self.require_unused(gone)
                store = f"cat >{_ROSTER}.new && sync {_ROSTER}.new && mv {_ROSTER}.new {_ROSTER}"
                self._run(f"printf %s {quote(roster.model_dump_json())} | {folders.AS_SLURM} sh -c {quote(store)}")
                self._roster = roster
            return roster

    def require_unused(self, partitions: Collection[str], *filters: str) -> None:
        """slurmctld kills the jobs of a partition that has gone."""
        for name in sorted(partitions):
            if jobs := self.jobs(f"--partition={name}", *filters):
                raise NodeError(
                    f"pools.{name}",
                    "removing its partition",
                    f"that would cancel {named(jobs)}; let the queue empty, or move each with "
                    "`scontrol update job=ID partition=OTHER`",
                )

    def states(self, name: str = "") -> dict[str, State]:
        return read_states(self._run(f"scontrol --all show node {name}"))

    def jobs(self, *filters: str) -> list[Job]:
        """Those that wait or hold nodes."""
        shown = self._run(f"squeue --all --noheader --format='%i|%u|%j' {' '.join(map(quote, filters))}")
        return [Job(*found) for found in re.findall(r"^([^|\s]+)\|([^|]*)\|(.*)", shown, re.MULTILINE)]

    def drain(self, names: Sequence[str], reason: str) -> None:
        self._run(f"scontrol update nodename={','.join(names)} state=drain reason={quote(reason)}")

    def resume(self, name: str) -> None:
        self._run(f"scontrol update nodename={name} state=resume")
