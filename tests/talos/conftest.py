import os

import pytest

from tests.lab import tools


@pytest.fixture(scope="module", autouse=True)
def pinned_talosctl():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", tools.environment()["PATH"] + os.pathsep + os.environ["PATH"])
        yield
