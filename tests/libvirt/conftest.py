import pytest

from tests.libvirt.daemon import Libvirtd
from tests.libvirt.stacks import idle_image


@pytest.fixture(scope="module")
def _libvirtd(lab, tmp_path_factory):
    with Libvirtd(tmp_path_factory.mktemp("libvirtd")) as daemon:
        yield daemon


@pytest.fixture
def host(_libvirtd):
    """A libvirt host with nothing on it."""
    yield _libvirtd
    _libvirtd.clear()


@pytest.fixture
def image(tmp_path):
    return idle_image(tmp_path / "idle.qcow2")
