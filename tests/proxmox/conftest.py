import pytest

from tests.proxmox.double import Pve


@pytest.fixture
def pve(lab, tmp_path, monkeypatch):
    with Pve(tmp_path / "pve") as double:
        monkeypatch.setenv("KUBEWRIGHT_PROXMOX_CA", str(double.ca_file))
        yield double
