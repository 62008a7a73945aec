"""A pytest plugin that lets a long run go on where it stopped.

A module's tests go on from each other, so a module counts only once all of its tests have passed.
"""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--journal", type=Path, help="leave out the modules that this file has as passed, and add to it")


def pytest_configure(config):
    if path := config.getoption("--journal"):
        config.pluginmanager.register(Journal(path, config))


def _source(root):
    """The commit, and whether the files differ from it."""
    done = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=root, capture_output=True, text=True)
    return done.stdout.strip() or "unknown"


def _name(nodeid):
    return re.sub(r"@\w+$", "", nodeid)  # xdist appends the group


class Journal:
    def __init__(self, path, config):
        self._path, self._source = path, _source(config.rootpath)
        self._writes = not hasattr(config, "workerinput")  # xdist's workers send their reports to the one that does
        lines = path.read_text().splitlines() if path.exists() else ()
        self._earlier = dict(map(json.loads, lines))  # by test: the source on which it last passed, or None
        self._spoilt, self._ran = set(), set()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        modules = defaultdict(list)
        for item in items:
            modules[item.path].append(self._earlier.get(_name(item.nodeid)))
        config.hook.pytest_deselected(items=[item for item in items if all(modules[item.path])])
        items[:] = [item for item in items if not all(modules[item.path])]

    def pytest_runtest_logreport(self, report):
        name = _name(report.nodeid)
        if report.failed or (report.skipped and not hasattr(report, "wasxfail")):
            self._spoilt.add(name)
        if report.when == "teardown" and self._writes:
            self._ran.add(name)
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a") as file:
                print(json.dumps([name, None if name in self._spoilt else self._source]), file=file)

    def pytest_sessionfinish(self, session):
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._earlier:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_unconfigure(self):
        taken = [source for name, source in self._earlier.items() if source and name not in self._ran]
        if taken and self._writes:
            sources = ", ".join(dict.fromkeys(taken))
            print(f"Resumed on {self._source}: {len(taken)} tests were left out, having passed on {sources}.")
