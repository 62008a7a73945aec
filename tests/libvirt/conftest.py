import subprocess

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


@pytest.fixture
def bridges(lab):
    """br0 has the nodes' gateway. The others have no address, and take large frames."""
    for name, mtu in (("br0", "1500"), ("br1", "9000"), ("br2", "9000")):
        subprocess.run(["ip", "link", "add", name, "mtu", mtu, "up", "type", "bridge"], check=True)
    subprocess.run(["ip", "address", "add", "192.0.2.254/24", "dev", "br0"], check=True)
    yield
    for name in ("br0", "br1", "br2"):
        subprocess.run(["ip", "link", "delete", name], check=True)
