import os

import pytest

from kubewright.tools.setup import environment


@pytest.fixture(scope="module", autouse=True)
def pinned_talosctl():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", environment.tools()["PATH"] + os.pathsep + os.environ["PATH"])
        yield
