"""The soak on the Talos double, in the VMs of the Proxmox double."""

from contextlib import closing, contextmanager, suppress

import pytest

from tests.soak.seeds import Soak
from tests.talos.bench import Bench

pytestmark = [pytest.mark.slow, pytest.mark.soak]


class Site:
    def __init__(self, bench):
        self._bench, self._pve = bench, bench.pve
        self.project, self.writing, self.assert_members = bench.project, bench.writing, bench.assert_members

    def running(self):
        return [vm.name for vm in list(self._pve.vms.values()) if vm.running]

    def cut_power(self, name):
        with self._pve.lock, suppress(ValueError):  # the provider may have been quicker
            self._pve.power_off(name)

    def delete(self, name):
        with self._pve.lock, suppress(ValueError):
            self._pve.delete(name)

    def destroy(self):
        self._bench.assert_no_secrets(self._bench.secrets())
        self.project.destroy("--refresh")
        assert self._pve.vms == {}


@pytest.fixture(scope="module")
def soak(live, tmp_path_factory):
    @contextmanager
    def make(version, rng):
        edits = {"pools.control.count": rng.choice([1, 3]), "pools.work.count": 1}
        with Bench(tmp_path_factory.mktemp("bench"), edits | {"cluster.kubernetesVersion": version}) as bench:
            yield Site(bench)

    with closing(Soak(make)) as soak:
        yield soak


@pytest.mark.parametrize("seed", range(100, 120))
def test_talos_converges(soak, seed):
    soak.play(seed)
