"""The installed command plugin, over Pulumi's plugin protocol. The stand-in and the original both pass."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import proto

from kubewright.tools.plugins.wire import OPTIONS, SECRET, SIGNATURE, UNKNOWN
from kubewright.tools.setup import layout
from tests.lab import tools

KIND = "command:local:Command"
NAMED = {"urn": f"urn:pulumi:dev::project::{KIND}::step", "name": "step", "type": KIND}


def secret(value):
    return {SIGNATURE: SECRET, "value": value}


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@contextmanager
def started():
    logged = []

    class Engine(proto.EngineServicer):
        def Log(self, request, context):
            logged.append(request.message)
            return Empty()

    engine = grpc.server(ThreadPoolExecutor(4))
    proto.add_EngineServicer_to_server(Engine(), engine)
    address = f"127.0.0.1:{engine.add_insecure_port('127.0.0.1:0')}"
    engine.start()
    executable = layout.plugin_folder(tools.HOME, "command") / "pulumi-resource-command"
    with subprocess.Popen(
        [executable, address], stdout=subprocess.PIPE, env=os.environ | tools.environment()
    ) as process:
        try:
            with grpc.insecure_channel(f"127.0.0.1:{int(process.stdout.readline())}", OPTIONS) as channel:
                rpc = proto.ResourceProviderStub(channel)
                rpc.Configure(proto.ConfigureRequest(acceptSecrets=True, sends_old_inputs=True))
                yield SimpleNamespace(rpc=rpc, logged=logged, process=process)
        finally:
            process.kill()
            engine.stop(0)


@pytest.fixture(scope="module")
def plugin():
    with started() as running:
        yield running


def create(plugin, preview=False, **inputs):
    request = proto.CreateRequest(**NAMED, properties=inputs, preview=preview)
    return MessageToDict(plugin.rpc.Create(request).properties)


def update(plugin, state, preview=False, **inputs):
    request = proto.UpdateRequest(**NAMED, id="1", olds=state, news=inputs, preview=preview)
    return MessageToDict(plugin.rpc.Update(request).properties)


def test_output_is_kept_less_one_newline_and_is_not_secret(plugin):
    inputs = {"create": 'cat; echo "$A" >&2', "stdin": secret("x\n\n"), "environment": {"A": secret("a"), "B": "b"}}
    assert create(plugin, **inputs) == inputs | {"stdout": "x\n", "stderr": "a"}


def test_stdin_may_be_large_and_unread_but_the_environment_may_not(plugin):
    assert create(plugin, create="wc -c", stdin="x" * 2_000_000)["stdout"] == "2000000"
    assert create(plugin, create="true", stdin="x" * 2_000_000)["stdout"] == ""
    with pytest.raises(grpc.RpcError, match="argument list too long"):
        create(plugin, create="true", environment={"A": "x" * 140_000})


def test_both_streams_are_logged_while_the_command_runs(plugin, tmp_path):
    script = f"echo early-out; echo early-err >&2; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    running = plugin.rpc.Create.future(proto.CreateRequest(**NAMED, properties={"create": script}))
    until(lambda: {"early-out", "early-err"} <= set(plugin.logged))
    assert not running.done()
    (tmp_path / "go").touch()
    running.result()


@pytest.mark.parametrize(("logging", "lines"), [("none", []), ("stdout", ["out"]), ("stderr", ["err"])])
def test_logging_chooses_the_streams(plugin, logging, lines):
    plugin.logged.clear()
    create(plugin, create="echo out; echo err >&2", logging=logging)
    assert plugin.logged == lines


def test_a_failure_shows_the_script_and_all_output_whatever_logging_says(plugin):
    with pytest.raises(grpc.RpcError) as error:
        create(plugin, create="cat; exit 3", stdin=secret("leaked"), logging="none")
    assert error.value.details() == 'exit status 3: running "cat; exit 3":\nleaked'


def test_an_update_runs_create_again_unless_it_has_a_script_and_sees_earlier_output(plugin):
    state, script = create(plugin, create="echo one"), 'echo "[$PULUMI_COMMAND_STDOUT]"'
    assert update(plugin, state, create=script)["stdout"] == "[one]"
    assert update(plugin, state, create="false", update=script, addPreviousOutputInEnv=False)["stdout"] == "[]"


def test_a_preview_runs_nothing(plugin):
    assert create(plugin, preview=True, create="false")["stdout"] == UNKNOWN
    assert update(plugin, create(plugin, create="true"), preview=True, create="false")["stdout"] == UNKNOWN


def test_a_preview_makes_up_an_id(plugin):
    request = proto.CreateRequest(**NAMED, properties={}, preview=True)
    first, second = (plugin.rpc.Create(request).id for _ in range(2))
    assert first.startswith("step")
    assert first != second


def test_delete_replays_the_stored_inputs(plugin, tmp_path):
    state = create(plugin, delete=f"cat > {tmp_path}/seen", stdin=secret("stored"))
    plugin.rpc.Delete(proto.DeleteRequest(**NAMED, id="1", properties=state))
    assert (tmp_path / "seen").read_text() == "stored"


@pytest.mark.parametrize(
    ("edit", "paths"),
    [
        ({}, set()),
        ({"delete": "other"}, {"delete"}),
        ({"stdin": secret("other")}, {"stdin"}),
        ({"stdin": UNKNOWN}, {"stdin"}),
        ({"environment": {"A": "2"}}, {"environment.A"}),
        ({"triggers": ["a", "b"]}, {"triggers[1]"}),
    ],
)
def test_any_input_makes_a_diff(plugin, edit, paths):
    inputs = {"create": "true", "stdin": secret("text"), "environment": {"A": "1"}, "triggers": ["a"]}
    request = proto.DiffRequest(**NAMED, id="1", olds=create(plugin, **inputs), old_inputs=inputs, news=inputs | edit)
    diff = plugin.rpc.Diff(request)
    assert set(diff.detailedDiff) == paths
    assert diff.changes == (diff.DIFF_SOME if paths else diff.DIFF_NONE)


@pytest.mark.parametrize("how", ["cancel", "hang up"])
def test_the_engine_leaving_kills_the_command_with_no_clean_up(tmp_path, how):
    script = f"trap 'touch {tmp_path}/cleaned' EXIT INT TERM; echo $$; while sleep 0.02; do :; done"
    with started() as plugin:
        running = plugin.rpc.Create.future(proto.CreateRequest(**NAMED, properties={"create": script}))
        pid = int(until(lambda: plugin.logged)[0])
        try:
            plugin.rpc.Cancel(Empty()) if how == "cancel" else running.cancel()
            until(lambda: not Path(f"/proc/{pid}").exists())
        except AssertionError:
            os.kill(pid, signal.SIGKILL)
            raise
    assert not (tmp_path / "cleaned").exists()


def test_the_stand_in_refuses_what_it_does_not_model(plugin):
    if layout.plugin_origin(tools.HOME, "command") != "stand-in":
        pytest.skip("the original models everything")
    with pytest.raises(grpc.RpcError, match="does not model dir, interpreter"):
        plugin.rpc.Check(proto.CheckRequest(**NAMED, news={"dir": "/", "interpreter": ["bash"]}))
    with pytest.raises(grpc.RpcError, match="does not model command:remote:Command"):
        plugin.rpc.Check(proto.CheckRequest(urn=NAMED["urn"].replace("local", "remote")))
    with pytest.raises(grpc.RpcError, match="released plugin hangs"):
        create(plugin, create="cat", stdin="x" * 70_000)
