"""What `stop`, `start`, `restart`, `repair` and `reset` share."""

import sys

import click

from kubewright.model.errors import KubewrightError
from kubewright.model.history import StoredCluster
from kubewright.operations.project import stack_state
from kubewright.operations.steps.live import Live


def live(found: StoredCluster) -> Live:
    return Live(stack_state.last_job(found.history))


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise KubewrightError("nothing was done, as there is no terminal to ask at; add --yes")
    if not click.confirm(question, err=True):
        raise KubewrightError("nothing was done")
