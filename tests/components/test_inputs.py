"""Outputs in nested values. The programs beside this file cover them on the real engine."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import pytest
from pulumi import Output
from pulumi.runtime.sync_await import _sync_await

from kubewright.components import inputs
from kubewright.components.inputs import UNKNOWN, resolve
from kubewright.model.errors import ConfigError


@pytest.fixture(autouse=True)
def preview(monkeypatch):
    monkeypatch.setattr(inputs, "is_dry_run", lambda: True)
    asyncio.set_event_loop(made := asyncio.new_event_loop())
    yield
    made.run_until_complete(asyncio.gather(*asyncio.all_tasks(made)))
    made.close()


def unknown():
    return Output({"a resource"}, asyncio.sleep(0), asyncio.sleep(0, False))


@dataclass
class Args:
    values: Any


def test_a_plain_copy_keeps_what_the_outputs_carried():
    given = Args({"a": [1, Output.secret({"b": 2})], "c": unknown(), "d": asyncio.sleep(0, 3)})
    found = resolve(given, stand_ins={"values": UNKNOWN})
    assert found.value == Args({"a": [1, {"b": 2}], "c": UNKNOWN, "d": 3})
    assert (found.secrets, found.unknowns) == ({"values.a.1"}, {"values.c"})
    derived = found.output("text")
    assert _sync_await(derived.is_secret()) and not _sync_await(derived.is_known())
    assert _sync_await(derived.resources()) == {"a resource"}

    derived = resolve({"a": Output.from_input(1)}).output("text")
    assert _sync_await(derived.future()) == "text" and not _sync_await(derived.is_secret())


def test_no_stand_in_reaches_an_update(monkeypatch):
    monkeypatch.setattr(inputs, "is_dry_run", lambda: False)
    with pytest.raises(ConfigError, match="token: is not known"):
        resolve({"token": unknown()}, stand_ins={"token": UNKNOWN})


def test_each_output_that_the_plan_needs_is_named():
    given = {"count": Output.from_input(1), "charts": {"a": {"values": {"b": unknown()}}}}
    with pytest.raises(ConfigError) as refused:
        resolve(given, "config", takes=["config.charts.*.values"])
    count, values = refused.value.problems
    assert count.startswith("config.count: is an Output")
    assert values.startswith("config.charts.a.values.b: is not known until `up`")


@pytest.mark.parametrize("ending", ["", "threads._POOL.shutdown()"], ids=["in Python's exit", "in Pulumi's launcher"])
def test_an_interrupt_while_the_program_joins_its_threads_prints_no_traceback(ending):
    program = """
import signal, threading, time
from kubewright.components import threads

def late():
    time.sleep(0.5)  # by then the main thread waits for this one
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)

threads._POOL.submit(late)
"""
    assert subprocess.run([sys.executable, "-c", program + ending], capture_output=True, text=True).stderr == ""


def test_any_other_error_keeps_its_traceback():
    program = "from kubewright.components import threads; 1 / 0"
    assert "ZeroDivisionError" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
