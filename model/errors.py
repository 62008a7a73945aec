"""Errors that are written for the user, and so are shown without a traceback."""

from collections.abc import Iterable
from typing import NamedTuple


class KubewrightError(Exception):
    """Says what is wrong and what to do about it. Never holds a secret."""


class FixableError(KubewrightError):
    """Keeps the problem and the fix apart, so that a check can report it as a finding."""

    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix
        super().__init__(f"{problem}; {fix}")


class ConfigError(KubewrightError):
    """Every problem of a stack file, each as `key: what is wrong; the fix`."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(self.problems))


class NodeError(KubewrightError):
    """A stage that failed on one node, with the end of the log that explains it."""

    def __init__(self, node: str, stage: str, problem: str, log: str = "") -> None:
        self.node, self.stage, self.problem, self.log = node, stage, problem, log
        tail = "".join(f"\n    {line}" for line in log.strip().splitlines()[-20:])
        super().__init__(f"{node}: {stage} failed: {problem}{tail}")


class Mistake(NamedTuple):
    """What a rule in `rules.py` finds."""

    message: str
    part: object
    """Where it is and what it holds, compared with `==` among one rule's findings: it differs once that is edited."""
    stands: bool = False
    """The running cluster has it, though its Plan cannot show that."""
