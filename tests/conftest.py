import os
from contextlib import ExitStack, nullcontext, suppress

import pytest

import tests.lab
from tests.addons import charts
from tests.lab import network, tools
from tests.lab.namespaces import MARKER
from tests.lab.processes import give_way

pytest_plugins = ["tests.lab.journal"]
os.environ.setdefault("GOGC", "300")  # spares Pulumi and its plugins about a tenth of their time


def pytest_unconfigure(config):
    if config.getoption("dist") == "loadgroup" and not hasattr(config, "workerinput"):  # after a whole suite
        print(charts.verdict())


def pytest_report_header():
    place = "own namespaces, no route out" if MARKER.exists() else "outside it, so tests that need it will fail"
    return [tools.describe(), f"lab: {place}"]


@pytest.hookimpl(tryfirst=True)  # xdist reads the marks in the same hook
def pytest_collection_modifyitems(items):
    """Live clusters take turns anyway, so one worker starts with them all. Other modules go to whichever is free."""
    modules = {item.path for item in items if "live" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in modules, item.get_closest_marker("all_cores") is not None))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("live" if item.path in modules else item.path.stem))


def pytest_runtest_setup(item):
    """The live lane cannot be shared, and mostly waits."""
    if hasattr(item.config, "workerinput") and item.get_closest_marker("xdist_group").args != ("live",):
        give_way()


@pytest.fixture(scope="module", autouse=True)
def _leaves_nothing_behind(request):
    if not MARKER.exists():
        yield
        return
    differences = network.watch()
    yield
    with suppress(AssertionError):  # the kernel removes a dead namespace's links in its own time
        tests.lab.wait_for(lambda: not differences(), "the network to be as it was", 5)
    if left := differences():
        pytest.fail("\n  ".join([f"{request.path.name} left the lab's network changed:", *left]), pytrace=False)


@pytest.fixture(scope="session")
def lab():
    try:
        return tests.lab.require_lab()
    except RuntimeError as error:
        message = str(error)
    pytest.fail(message, pytrace=False)


@pytest.fixture(scope="module")
def live(lab, pytestconfig):
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    with ExitStack() as stack:
        # Who holds the lock is of use only while waiting.
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            stack.enter_context(tests.lab.live())
        yield


@pytest.fixture(scope="module")
def docker(live):
    with tests.lab.docker() as host:
        yield host
