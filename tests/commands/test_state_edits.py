import json

from kubewright.model.history import read_history
from kubewright.operations.project.stack_state import resources
from kubewright.operations.recovery import backup_file, state_edits
from tests.model.samples import ROOT
from tests.stored.surroundings import PASSPHRASE


def test_nothing_refers_to_a_resource_that_was_taken_out():
    backup = backup_file.read(ROOT / "tests/stored/backup-formats/2", PASSPHRASE)
    *rest, last = resources(backup.state)
    (gone,) = (each["urn"] for each in rest if each["urn"].endswith("::cluster-bootstrap"))
    last |= {"deletedWith": gone, "replaceWith": [gone, rest[0]["urn"]]}
    run = backup.job.run.model_copy(update={"serial": 99})
    kept = state_edits.without([*rest, last], backup.stored.urn, {gone}, run)
    assert (len(kept), kept[-1]["replaceWith"], read_history(kept).intent.serial) == (len(rest), [rest[0]["urn"]], 99)
    assert json.dumps(gone) not in json.dumps(kept)
