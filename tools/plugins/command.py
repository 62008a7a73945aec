"""A stand-in for pulumi-command 1.2.1's `local.Command`. It keeps the original's sharp edges."""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import grpc
from google.protobuf.empty_pb2 import Empty

from kubewright.tools.plugins import wire
from kubewright.tools.plugins.serve import CONFIGURED, Failure, accept, diff_response, differences, serve
from kubewright.tools.plugins.wire import UNKNOWN, Properties, decode, encode, engine_pb2, provider_pb2

INPUTS = ("addPreviousOutputInEnv", "create", "delete", "environment", "logging", "stdin", "triggers", "update")
STREAMS = ("stdout", "stderr")
LOGGED = {"stdoutAndStderr": STREAMS, "stdout": ("stdout",), "stderr": ("stderr",), "none": ()}
LONGEST_LOGGED_LINE = 64 * 1024

Kill = Callable[[], None]


def _environment(inputs: Properties, previous: Properties) -> dict[str, str]:
    environment = {**os.environ, **inputs.get("environment", {})}
    if inputs.get("addPreviousOutputInEnv", True):
        environment |= {f"PULUMI_COMMAND_{name.upper()}": previous[name] for name in STREAMS if previous.get(name)}
    return environment


def _feed(pipe: IO[bytes], text: str) -> None:
    with suppress(BrokenPipeError), pipe:
        pipe.write(text.encode())


def _run(
    script: str, inputs: Properties, state: Properties, log: Callable[[str], None], watch: Callable[[Kill], None]
) -> Properties:
    logged = LOGGED[inputs.get("logging", "stdoutAndStderr")]
    lines: list[tuple[str, str]] = []
    overlong = threading.Event()

    def fail(reason: str) -> Failure:
        # The script and all of its output, whatever `logging` says.
        return Failure(f"{reason}: running {json.dumps(script)}:\n{''.join(line for _, line in lines)}")

    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", script],
            env=_environment(inputs, state),
            stdin=subprocess.PIPE if inputs.get("stdin") else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise fail(f"fork/exec /bin/sh: {str(error.strerror).lower()}") from error
    # SIGKILL, and for the shell alone: nothing cleans up, and its children live on.
    watch(process.kill)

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
                    log(line.rstrip("\r\n"))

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


def _check(request: provider_pb2.CheckRequest, _: object) -> provider_pb2.CheckResponse:
    response, news = accept("command", request, INPUTS), decode(request.news)
    if news.get("logging", UNKNOWN) not in (*LOGGED, UNKNOWN):
        raise Failure(f"logging must be one of {', '.join(LOGGED)}")
    environment = news.get("environment", {})
    texts = {key: news.get(key, "") for key in ("create", "update", "delete", "stdin")}
    if environment != UNKNOWN:
        texts |= {f"environment.{key}": value for key, value in environment.items()}
    for key, value in texts.items():
        if not isinstance(value, str):
            raise Failure(f"{key} must be a string")
    return response


def _diff(request: provider_pb2.DiffRequest, _: object) -> provider_pb2.DiffResponse:
    olds, news = decode(request.old_inputs), decode(request.news)
    paths = {key: list(differences(olds.get(key), news.get(key), key)) for key in INPUTS}
    return diff_response([path for key in INPUTS for path in paths[key]], replaces=paths["triggers"])


def _read(request: provider_pb2.ReadRequest, _: object) -> provider_pb2.ReadResponse:
    return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)


class _Runner:
    """The calls that run a script. It is killed when the engine cancels or dies, and when its call ends."""

    def __init__(self, engine: str) -> None:
        self._log = grpc.insecure_channel(engine, wire.OPTIONS).unary_unary(
            "/pulumirpc.Engine/Log", engine_pb2.LogRequest.SerializeToString, Empty.FromString
        )
        self._running: set[Kill] = set()
        self._cancelled = threading.Event()

    def _outputs(
        self, request: Any, context: grpc.ServicerContext, script: str | None, inputs: Properties, state: Properties
    ) -> Properties:
        def log(text: str) -> None:
            with suppress(grpc.RpcError):  # the engine has gone
                self._log(
                    engine_pb2.LogRequest(severity=engine_pb2.INFO, message=text, urn=request.urn, ephemeral=True)
                )

        def watch(kill: Kill) -> None:
            def end() -> None:
                self._running.discard(kill)
                kill()

            self._running.add(kill)
            if not context.add_callback(end) or self._cancelled.is_set():
                end()

        if getattr(request, "preview", False):
            return inputs | dict.fromkeys(STREAMS, UNKNOWN)
        if script is None:
            return inputs | {name: state.get(name, "") for name in STREAMS}
        return inputs | _run(script, inputs, state, log, watch)

    def create(self, request: provider_pb2.CreateRequest, context: grpc.ServicerContext) -> provider_pb2.CreateResponse:
        news = decode(request.properties)
        outputs = self._outputs(request, context, news.get("create"), news, {})
        # Known in a preview, and then different in the update.
        id = request.urn.split("::", 3)[-1] + secrets.token_hex(4)
        return provider_pb2.CreateResponse(id=id, properties=encode(outputs, request.properties))

    def update(self, request: provider_pb2.UpdateRequest, context: grpc.ServicerContext) -> provider_pb2.UpdateResponse:
        news = decode(request.news)
        outputs = self._outputs(request, context, news.get("update", news.get("create")), news, decode(request.olds))
        return provider_pb2.UpdateResponse(properties=encode(outputs, request.news))

    def delete(self, request: provider_pb2.DeleteRequest, context: grpc.ServicerContext) -> Empty:
        state = decode(request.properties)
        self._outputs(request, context, state.get("delete"), state, state)
        return Empty()

    def cancel(self, *_: object) -> Empty:
        self._cancelled.set()
        for kill in list(self._running):
            kill()
        return Empty()


if __name__ == "__main__":
    runner = _Runner(engine=sys.argv[-1])
    handlers: dict[str, wire.Handler] = {
        "CheckConfig": lambda request, _: accept("command", request, ()),
        "Configure": lambda *_: CONFIGURED,
        "Check": _check,
        "Diff": _diff,
        "Create": runner.create,
        "Read": _read,
        "Update": runner.update,
        "Delete": runner.delete,
        "Cancel": runner.cancel,
    }
    serve("command", ["command:local:Command"], handlers, stop=runner.cancel)
