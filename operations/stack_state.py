"""A stack's state, for commands that run outside Pulumi."""

import json
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, read_history
from kubewright.operations.process import run


def export(stack: str | None) -> dict[str, Any]:
    """The named or else the selected stack of the project in this folder, with its secrets in clear."""
    selection = [f"--stack={stack}"] if stack else []
    done = run(["pulumi", "stack", "export", "--show-secrets", "--non-interactive", *selection])
    if done.returncode:
        raise KubewrightError(f"cannot read the stack's state: {done.stderr.decode(errors='replace').strip()}")
    state: dict[str, Any] = json.loads(done.stdout)
    return state


def history(stack: str | None) -> History:
    return read_history(export(stack)["deployment"].get("resources") or [])
