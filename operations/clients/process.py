"""Running local programs from a step."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence

from kubewright.model.errors import FixableError, KubewrightError


class TimedOut(KubewrightError):
    """The program was killed, because it took too long."""


def run(
    command: Sequence[str],
    stdin: bytes = b"",
    timeout: float = 120,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end, whatever its exit code, and capture both streams."""
    if not shutil.which(command[0]):
        raise FixableError(f"{command[0]} is not on PATH", "run `make setup` and `. ./activate`, or install it")
    # A killed step must not leave a child that goes on changing nodes. preexec_fn is unsafe with threads.
    tether = ["setpriv", "--pdeathsig", "KILL", "--"] if shutil.which("setpriv") else []
    try:
        return subprocess.run(
            [*tether, *command], input=stdin, capture_output=True, timeout=timeout, env=env, pass_fds=pass_fds
        )
    except subprocess.TimeoutExpired:
        raise TimedOut(f"`{' '.join(command[:2])}` did not finish in {timeout:.0f} s") from None
