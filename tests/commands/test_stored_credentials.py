"""The commands build kubeconfig and talosconfig from the state, for programs that export neither."""

from kubewright.operations.project import stack_state
from kubewright.operations.recovery import backup_file
from tests.model.samples import ROOT
from tests.stored.surroundings import PASSPHRASE


def test_the_state_of_an_earlier_release_gives_the_files_that_it_exported():
    backup = backup_file.read(ROOT / "tests/stored/0.1.0/proxmox.backup", PASSPHRASE)
    exported = stack_state.outputs(backup.state)
    assert backup.stored.client_configs() == {kind: exported[kind] for kind in ("kubeconfig", "talosconfig")}
