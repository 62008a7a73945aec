"""From a stack file to slurm.conf, and what is refused on the way."""

import pytest

from kubewright.model.changes import changes
from kubewright.model.refusals import refusals
from kubewright.model.slurm_conf import Roster, render
from tests.model import samples
from tests.model.samples import GONE, KUBEADM

SLURM = KUBEADM | {
    "cluster.distribution": "slurm",
    "cluster.kubernetesVersion": GONE,
    "network.vip": GONE,
    "pools.control.count": 1,
}
DOCKER = {"proxmox": GONE, "docker": {}, "cluster.image": GONE}
GPUS = {"role": "worker", "count": 1, "profile": "small", "firstAddress": "192.0.2.31", "memory": "64Gi", "cpu": 16}
GPUS |= {"devices": [{"mapping": name} for name in ("left", "right", "fabric")], "labels": {"model": "a100", "big": ""}}
SHARE = {"cluster.slurm.stateShare": "192.0.2.5:/slurm"}
ANN = {"cluster.slurm.users.ann.uid": 2001}


def plan(edits=None, previous=None):
    return samples.plan(SLURM | (edits or {}), previous)


def conf(edits=None):
    made = plan(edits)
    return render(made, Roster().following(made)).splitlines()


def refused(before, after):
    old = plan(before)
    return refusals(old, plan(before | after, old))


def test_each_pool_is_a_partition_with_its_hardware():
    found = conf({"pools.zeta": GPUS, "cluster.slurm.otherDevices": ["fabric"], "pools.control.count": 2} | SHARE)
    assert [line for line in found if line.startswith(("SlurmctldHost", "NodeName", "PartitionName"))] == [
        "SlurmctldHost=lab-control-1(192.0.2.11)",
        "SlurmctldHost=lab-control-2(192.0.2.12)",
        "NodeName=lab-work-1 NodeAddr=192.0.2.21 CPUs=2 RealMemory=3677",
        "NodeName=lab-work-2 NodeAddr=192.0.2.22 CPUs=2 RealMemory=3677",
        "NodeName=lab-zeta-1 NodeAddr=192.0.2.31 CPUs=16 RealMemory=62659 Gres=gpu:2 Features=big,model=a100",
        "PartitionName=work Nodes=lab-work-1,lab-work-2 Default=YES DefMemPerCPU=1838",
        "PartitionName=zeta Nodes=lab-zeta-1 DefMemPerCPU=3916",
    ]


def test_the_users_settings_win_in_any_case_and_stay_on_their_line():
    settings = {"taskplugin": "task/none", "GresTypes": "mps", "DefMemPerNode": 100, "MailProg": "/opt/a b#c"}
    partitions = {"zeta": {"default": True, "MaxTime": "2-0"}}
    found = conf({"pools.zeta": GPUS, "cluster.slurm": {"settings": settings, "partitions": partitions}} | ANN)
    assert [line for line in found if line.lower().startswith("taskplugin")] == ["taskplugin=task/none"]
    assert {"GresTypes=gpu,mps", 'MailProg="/opt/a b\\#c"'} <= set(found)
    assert found[-2:] == [
        "PartitionName=work Nodes=lab-work-1,lab-work-2 AllowGroups=slurm-users",
        "PartitionName=zeta Nodes=lab-zeta-1 AllowGroups=slurm-users MaxTime=2-0 default=true",
    ]


def test_a_node_keeps_its_entry_until_it_is_idle():
    old = plan({"pools.work.count": 3})
    new = plan({"pools.work.cpu": 8, "pools.work.labels": {"rack": "b"}}, old)
    roster = Roster().following(old).following(new)
    assert [(each.size.cpus, each.features) for each in roster.workers] == [(2, ("rack=b",))] * 2 + [(2, ())]
    assert [each.size.cpus for each in roster.following(new, idle="lab-work-2").workers] == [2, 8, 2]
    rebuilt = plan({"pools.work.cpu": 8, "pools.work.nodes.lab-work-1.generation": 2}, old)
    assert [each.size.cpus for each in roster.following(rebuilt).without("lab-work-3").workers] == [8, 2]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"cluster.kubernetesVersion": "1.34.3"}, "cluster.kubernetesVersion: has no effect with the distribution slu"),
        ({"network.vip": "192.0.2.10"}, "network.vip: has no effect"),
        ({"network.cni": "cilium"}, "network.cni: has no effect"),
        ({"addons.volcano": {}}, "addons: cannot be installed"),
        ({"cluster.apiNames": ["a.example.org"]}, "cluster.apiNames: "),
        ({"pools.control.count": 3}, "pools.control: Slurm cannot have 3 controllers"),
        ({"pools.control.count": 2}, "cluster.slurm.stateShare: is missing"),
        (DOCKER | SHARE, "cluster.slurm.stateShare: has no effect on docker"),
        ({"pools.work.count": 0}, "pools: there is no worker"),
        ({"pools.default": GPUS}, "pools.default: "),
        ({"cluster.slurm.settings.clustername": "a"}, "cluster.slurm.settings.clustername: is Kubewright's"),
        ({"cluster.slurm.settings.Epilog": "a\nSlurmUser=root"}, "cluster.slurm.settings.Epilog: "),
        ({"cluster.slurm.settings": {"MinJobAge": 1, "minjobage": 2}}, "cluster.slurm.settings.minjobage: is the same"),
        ({"cluster.slurm.partitions.control.MaxTime": 1}, "cluster.slurm.partitions.control: is not a pool of work"),
        ({"cluster.slurm.partitions.work.Nodes": "ALL"}, "cluster.slurm.partitions.work.Nodes: is Kubewright's"),
        (ANN | {"cluster.slurm.users.bob.uid": 2001}, "cluster.slurm.users.bob.uid: 2001 is also ann's"),
        ({"cluster.slurm.users.root.uid": 2001}, "cluster.slurm.users.root: "),
        ({"cluster.slurm.shared": "/etc/slurm"}, "cluster.slurm.shared: "),
        ({"cluster.slurm.shared": "/a; reboot"}, "cluster.slurm.shared: "),
        ({"cluster.slurm.otherDevices": ["card"]}, "cluster.slurm.otherDevices: card is under no node's"),
        ({"cluster.distribution": "none", "cluster.slurm.shared": "/a"}, "cluster.slurm: has no effect"),
    ],
)
def test_a_mistake_gets_one_message(edits, message):
    (problem,) = samples.problems(SLURM | edits)
    assert problem.startswith(message)


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"pools.work.taints": [{"key": "a", "effect": "NoSchedule"}]}, "pools.work.taints"),
        ({"pools.control.labels": {"a": "b"}}, "pools.control.labels"),
        ({"cluster.registryMirrors": {"*": ["https://mirror.example.org"]}}, "cluster.registryMirrors"),
    ],
)
def test_what_nothing_would_read_is_refused(edits, key):
    (problem,) = refusals(None, plan(edits))
    assert problem.startswith(f"{key}: has no effect")


def test_labels_and_the_drains_limit_count():
    assert refusals(None, plan({"pools.work.labels": {"a": "b"}, "rollout.drainTimeout": "2h"})) == []


@pytest.mark.parametrize(
    ("before", "lost"),
    [
        ({}, "loses the queue, with every running job;"),
        ({"cluster.slurm.shared": "/home"}, "and the files in /home;"),
        ({"cluster.slurm.shared": "/home"} | SHARE, "loses the files in /home;"),
        (SHARE, None),
        (DOCKER | {"cluster.slurm.shared": "/home"}, None),
    ],
)
def test_rebuilding_the_first_controller_needs_consent_to_what_it_loses(before, lost):
    rebuild = {"pools.control.generation": 2}
    assert [lost in each for each in refused(before, rebuild)] == ([True] if lost else [])
    old = plan(before)
    assert [each.data_loss for each in changes(old, plan(before | rebuild, old))] == [bool(lost)]
    if lost:
        assert refused(before, rebuild | {"rollout.allowDataLoss": ["lab-control-1"]}) == []


def test_an_id_stays_with_its_user():
    assert "cannot change from 2001 to 2002" in refused(ANN, {"cluster.slurm.users.ann.uid": 2002})[0]
    assert "2001 stays with ann" in refused(ANN, {"cluster.slurm.users": {"bob": {"uid": 2001}}})[0]


def test_a_setting_updates_every_node():
    old = plan()
    found = changes(old, plan({"cluster.slurm.settings.MinJobAge": 600}, old))
    assert [(each.action, each.reason) for each in found] == [("update", "slurm.conf (MinJobAge)")] * 3
