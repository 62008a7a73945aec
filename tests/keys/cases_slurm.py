"""Slurm's settings, users and folders."""

from tests.keys.walk import Case
from tests.model.samples import SSH_KEY

USER = {"cluster.slurm.users.a.uid": 2001}


CASES = {
    "cluster.slurm.settings": Case({"MinJobAge": 600}),
    "cluster.slurm.partitions": Case({"work": {"MaxTime": 60}}),
    "cluster.slurm.users.NAME.uid": Case(2001),
    "cluster.slurm.users.NAME.sshKeys": Case([SSH_KEY], USER),
    "cluster.slurm.shared": Case("/shared"),
    "cluster.slurm.stateShare": Case("192.0.2.5:/slurm", fixed=True),
    "cluster.slurm.otherDevices": Case(["card"], {"pools.NAME.nodes.NAME.devices": [{"mapping": "card"}]}),
}
