"""Running the programs that set-up needs, quietly unless they fail."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from kubewright.tools.setup.errors import SetupError

SHOWN_LINES = 20


def run(command: Sequence[str | Path], *, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Return the command's standard output. `env` is laid over this process's environment."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words, env={**os.environ, **(env or {})}, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        raise SetupError(f"cannot run {words[0]}: {error.strerror}") from error
    if result.returncode:
        tail = "\n".join((result.stdout + result.stderr).splitlines()[-SHOWN_LINES:])
        raise SetupError(f"`{shlex.join(words)}` failed:\n{tail}")
    return result.stdout


def as_root(command: Sequence[str]) -> list[str]:
    if os.geteuid() == 0:
        return list(command)
    if not shutil.which("sudo"):
        raise SetupError(f"this needs root, and sudo is missing. Run it as root, then try again: {shlex.join(command)}")
    return ["sudo", *command]
