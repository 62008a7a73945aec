"""A command at a terminal of 120 by 45, seen through an emulator."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from contextlib import suppress

import pyte

from kubewright.tools.setup import environment

COLUMNS, LINES = 120, 45


class _Screen(pyte.Screen):
    def restore_cursor(self):
        """pyte keeps a stack of saved positions. A terminal has one, which a prompt restores several times."""
        saved = self.savepoints[-1:]
        super().restore_cursor()
        self.savepoints = saved


class Terminal:
    """Runs in a project's folder, with Pulumi's options as an activated shell has them."""

    def __init__(self, project, *command):
        project._prepare()
        activated = environment.shell(project.folder)
        options = {name: value for name, value in activated.items() if name.startswith("PULUMI_OPTION_")}
        # Pulumi draws no table where it finds a CI system's variables.
        env = options | project.env | {"TERM": "xterm-256color", "PULUMI_DISABLE_CI_DETECTION": "1"}
        self._screen = _Screen(COLUMNS, LINES)
        self._stream = pyte.ByteStream(self._screen)
        self._master, slave = pty.openpty()
        self._screen.write_process_input = self.type  # a prompt asks where the cursor is
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", LINES, COLUMNS, 0, 0))
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave, env=env, cwd=project.folder
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)  # hangs up
        self._process.kill()
        self._process.wait()

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self._screen.display)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def frames(self, timeout=900):
        """The screen, each time that the output pauses, until the command ends."""
        end = time.monotonic() + timeout
        while select.select([self._master], [], [], max(end - time.monotonic(), 0))[0]:
            data = b""
            with suppress(OSError):  # the last process has closed the terminal
                data = os.read(self._master, 1 << 16)
            if not data:
                return
            self._stream.feed(data)
            if not select.select([self._master], [], [], 0.01)[0]:
                yield self.screen
        raise AssertionError(f"the command has not ended:\n{self.screen}")

    def until(self, text):
        assert any(text in frame for frame in self.frames()), f"never saw {text!r}:\n{self.screen}"
        return self.screen

    def wait(self):
        for _ in self.frames():
            pass
        return self._process.wait()
