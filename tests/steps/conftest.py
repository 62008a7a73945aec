from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from kubewright.operations.reporting import progress
from kubewright.operations.steps import bootstrap
from tests.steps.world import World, dev


class InTurn:
    """An executor without threads, so that a seed always plays out the same way."""

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def submit(self, work, *args):
        future = Future()
        try:
            future.set_result(work(*args))
        except Exception as error:
            future.set_exception(error)
        return future


@pytest.fixture
def simulated(monkeypatch, tmp_path):
    """No threads, and a clock that races through every wait."""
    clock = SimpleNamespace(now=0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + 20)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "ThreadPoolExecutor", InTurn)
    monkeypatch.setattr(bootstrap, "ThreadPoolExecutor", InTurn)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def world(simulated):
    world = World()
    world.up(dev())
    world.acts.clear()
    return world
