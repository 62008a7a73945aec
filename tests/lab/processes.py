"""Waiting, and programs that run in the background of a test."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path


def wait_for(condition, what, timeout=60):
    """Returns the first truthy value of `condition()`. An exception that it raises is not retried."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.05
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what}; the last answer was {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 1)
    return value


def tail(text, lines=60):
    return "\n".join(text.splitlines()[-lines:])


@cache
def give_way():
    """From now on this process, and all that it starts, gets little but the CPU time that others leave."""
    os.setsid()
    os.nice(10)
    _weigh_session(os.getpid())


def _weigh_session(leader):
    """A kernel with autogroups shares the CPU between sessions, whatever the niceness of their processes."""
    with suppress(OSError):
        Path(f"/proc/{leader}/autogroup").write_text(str(os.nice(0)))


class Daemon:
    """A program in a session of its own, whose output is appended to the file `log`."""

    def __init__(self, command, log, *, netns=None, env=None, cwd=None, stdin=subprocess.DEVNULL):
        """`netns` is a name from `ip netns add`, or a path such as /proc/PID/ns/net."""
        self.name = Path(command[0]).name
        self.log = Path(log)
        enter = ["nsenter", f"--net={Path('/run/netns', netns)}"] if netns else []
        with self.log.open("ab") as output:
            self._start = output.tell()
            self.process = subprocess.Popen(
                [*enter, *map(str, command)],
                stdin=stdin,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        _weigh_session(self.process.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self.log.read_bytes()[self._start :].decode(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def wait_until(self, condition, what, timeout=300):
        """Like `wait_for`, but gives up when the program ends, and shows its last lines."""
        __tracebackhide__ = True

        def check():
            running = self.running
            value = condition()
            if not value and not running:
                raise AssertionError(f"{self.name} ended with status {self.process.returncode} before {what}")
            return value

        try:
            return wait_for(check, what, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{tail(self.output)}") from None

    def wait_for_output(self, pattern, timeout=300):
        __tracebackhide__ = True
        return self.wait_until(lambda: re.search(pattern, self.output), f"output matching {pattern!r}", timeout)

    def wait(self, timeout=900):
        __tracebackhide__ = True
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.name} still ran after {timeout} s\n{tail(self.output)}") from None

    def interrupt(self):
        """Ctrl-C, as a terminal sends it."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)

    def kill(self, children=True):
        """Ends the program with no clean-up. Pulumi's plugins leave its process group, but not its session."""
        self.process.kill()
        while children and (members := session(self.process.pid)):
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        self.process.wait()

    def stop(self, grace=10):
        if self.running:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace)
            self.kill()


def session(leader):
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own = stat.read_text().rpartition(")")[2].split()[:4]
            if int(own) == leader and state != "Z":
                members.append(int(stat.parent.name))
    return members


def kubectl(kubeconfig, *args, stdin=None, check=True):
    """Returns standard output."""
    __tracebackhide__ = True
    cache = Path(kubeconfig).with_name(".kubectl-cache")
    command = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}", *map(str, args)]
    done = subprocess.run(command, input=stdin or "", capture_output=True, text=True, timeout=600, check=False)
    if check and done.returncode:
        raise AssertionError(f"kubectl {' '.join(command[3:])} failed:\n{tail(done.stdout + done.stderr)}")
    return done.stdout
