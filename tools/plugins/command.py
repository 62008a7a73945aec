"""A stand-in for pulumi-command 1.2.1's `local.Command`. It keeps the original's sharp edges."""

import json
import os
import secrets
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO

from kubewright.tools.plugins.serve import UNKNOWN, Call, Failure, Properties, Resource, serve

STREAMS = ("stdout", "stderr")
LOGGED = {"stdoutAndStderr": STREAMS, "stdout": ("stdout",), "stderr": ("stderr",), "none": ()}
LONGEST_LOGGED_LINE = 64 * 1024


def _environment(inputs: Properties, previous: Properties) -> dict[str, str]:
    environment = {**os.environ, **inputs.get("environment", {})}
    if inputs.get("addPreviousOutputInEnv", True):
        environment |= {f"PULUMI_COMMAND_{name.upper()}": previous[name] for name in STREAMS if previous.get(name)}
    return environment


def _feed(pipe: IO[bytes], text: str) -> None:
    with suppress(BrokenPipeError), pipe:
        pipe.write(text.encode())


def _run(call: Call, script: str | None, inputs: Properties) -> Properties:
    if script is None:
        return {name: call.state.get(name, "") for name in STREAMS}
    logged = LOGGED[inputs.get("logging", "stdoutAndStderr")]
    lines: list[tuple[str, str]] = []
    overlong = threading.Event()

    def fail(reason: str) -> Failure:
        # The script and all of its output, whatever `logging` says.
        return Failure(f"{reason}: running {json.dumps(script)}:\n{''.join(line for _, line in lines)}")

    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", script],
            env=_environment(inputs, call.state),
            stdin=subprocess.PIPE if inputs.get("stdin") else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise fail(f"fork/exec /bin/sh: {str(error.strerror).lower()}") from error
    # SIGKILL, and for the shell alone: nothing cleans up, and its children live on.
    call.on_cancel(process.kill)

    def collect(name: str, pipe: IO[bytes]) -> None:
        with pipe:
            for raw in pipe:
                if name in logged and len(raw) > LONGEST_LOGGED_LINE:
                    overlong.set()
                    process.kill()
                    return
                line = raw.decode(errors="replace")
                lines.append((name, line))
                if name in logged:
                    call.log(line.rstrip("\r\n"))

    threads = [threading.Thread(target=collect, args=(name, getattr(process, name))) for name in STREAMS]
    if process.stdin:
        threads.append(threading.Thread(target=_feed, args=(process.stdin, inputs["stdin"])))
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    status = process.wait()
    if overlong.is_set():
        raise fail("a logged line is longer than 64 KiB, on which the released plugin hangs")
    if status:
        raise fail(f"exit status {status}" if status > 0 else f"signal: {str(signal.strsignal(-status)).lower()}")
    return {name: "".join(line for stream, line in lines if stream == name).removesuffix("\n") for name in STREAMS}


class Command(Resource):
    inputs = frozenset(
        {"create", "update", "delete", "stdin", "triggers", "logging", "addPreviousOutputInEnv", "environment"}
    )
    replaces = frozenset({"triggers"})

    def check(self, call: Call) -> Properties:
        if call.news.get("logging", UNKNOWN) not in (*LOGGED, UNKNOWN):
            raise Failure(f"logging must be one of {', '.join(LOGGED)}")
        environment = call.news.get("environment", {})
        texts = {key: call.news.get(key, "") for key in ("create", "update", "delete", "stdin")}
        if environment != UNKNOWN:
            texts |= {f"environment.{key}": value for key, value in environment.items()}
        for key, value in texts.items():
            if not isinstance(value, str):
                raise Failure(f"{key} must be a string")
        return call.news

    def preview(self, call: Call) -> Properties:
        return call.news | dict.fromkeys(STREAMS, UNKNOWN)

    def preview_id(self, call: Call) -> str:
        # Known in a preview, and then different in the update.
        return call.name + secrets.token_hex(4)

    def create(self, call: Call) -> tuple[str, Properties]:
        return self.preview_id(call), call.news | _run(call, call.news.get("create"), call.news)

    def update(self, call: Call) -> Properties:
        return call.news | _run(call, call.news.get("update", call.news.get("create")), call.news)

    def delete(self, call: Call) -> None:
        _run(call, call.state.get("delete"), call.state)


if __name__ == "__main__":
    serve("command", {"command:local:Command": Command()})
