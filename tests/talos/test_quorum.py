"""Three control planes of the double behind an ingress firewall, with no Pulumi. The tests run in order."""

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.model.run import Watch
from kubewright.operations.clients.etcd import Etcd, NoQuorum
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.clients.kube import Kube
from kubewright.operations.reporting.progress import wait
from kubewright.operations.steps.guard import guard
from tests.lab import wait_for
from tests.talos.double import vip
from tests.talos.jobs import firewall, identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
NAMES = [f"lab-control-{number}" for number in (1, 2, 3)]
ADDRESSES = [f"192.0.2.{number}" for number in (11, 12, 13)]
OPEN = {"cluster.talos.patches": None}


@pytest.fixture(scope="module")
def rack(live, tmp_path_factory):
    edits = {"network.cni": "none", "pools.work": None, "pools.control.count": 3, "cluster.talos.patches": firewall()}
    with Rack(tmp_path_factory.mktemp("rack"), edits) as rack:
        for name in NAMES:
            rack.power_on(name)
        talos, first = rack.plan(NAMES[0])
        talos.bootstrap(first, None)
        for node in talos.plan.nodes:
            talos.join(node, first)
            rack.await_health(node.name)
        wait_for(lambda: len(rack.journal.of("vip candidate")) == 3, "all to stand for the VIP")
        yield rack


@pytest.fixture
def etcd(rack):
    return rack.plan(NAMES[0])[0].etcd(ADDRESSES)


def member(etcd, name):
    return next(each for each in etcd.members() if each.name == name)


def watch(name, **more):
    return Watch(node=name, servers=("192.0.2.10",), kubernetes=identity().kubernetes, etcd=identity().etcd, **more)


def test_a_closed_port_is_no_lost_quorum_and_talos_gets_through(etcd):
    with pytest.raises(Unavailable, match="cannot be reached") as failure:
        Etcd(identity().etcd, ADDRESSES).members()
    assert not isinstance(failure.value, NoQuorum)
    members = etcd.members()
    assert sorted((each.name, each.address, each.learner) for each in members) == [
        (name, address, False) for name, address in zip(NAMES, ADDRESSES, strict=True)
    ]
    assert etcd.ailments(members) == {}


def test_the_leadership_moves(etcd):
    members = etcd.members()
    [leader] = [each for each in members if each.id == etcd.leader(members[0])]
    etcd.move_leader(leader, next(each for each in members if each != leader))
    assert etcd.leader(leader) in {each.id for each in members} - {leader.id}


def test_the_guard_finds_a_member_without_a_node_and_an_old_guard_fails_closed(rack):
    talos, node = rack.plan(NAMES[2])
    Kube(identity().kubernetes, ADDRESSES).delete(f"/api/v1/nodes/{node.name}")
    with pytest.raises(KubewrightError, match="it is still a member"):
        guard(watch(node.name, talos=identity().talos))
    talos.register(node)
    guard(watch("lab-work-1", talos=identity().talos))
    with pytest.raises(KubewrightError, match=r"may still be a member.* lab-work-1-guard with `pulumi state delete`"):
        guard(watch("lab-work-1"))


def test_an_old_guard_works_where_the_port_is_open(rack):
    for name in NAMES:
        talos, node = rack.plan(name, OPEN)
        talos.update(node)
    guard(watch("lab-work-1"))


def test_on_a_release_that_leaves_dead_keys_a_candidate_stays_in_the_election(rack):
    talos, node = rack.plan(NAMES[1], OPEN)
    talos.step_aside(node)
    assert rack.guests[node.name].config.of_kind("Layer2VIPConfig")


def test_the_holder_waits_until_a_rebooted_candidates_key_is_gone(rack):
    talos, node = rack.plan(NAMES[1], {"cluster.talos.patches": [{"machine": {"env": {"A": "b"}}}]})
    talos.upgrade(node)
    [left] = rack.journal.of("vip key left behind")
    talos, holder = rack.plan(NAMES[0], OPEN)
    talos.step_aside(holder)
    [released] = rack.journal.of("vip released", since=left["time"])
    assert released["time"] - left["time"] >= vip.TTL
    wait_for(lambda: rack.journal.of("vip taken", since=released["time"]), "a successor")
    talos.step_back(holder)
    rack.await_health(NAMES[1])


def test_removing_a_member_can_be_repeated_and_it_then_ails(etcd):
    leaving, staying = member(etcd, NAMES[1]), member(etcd, NAMES[0])
    wait("test", "the removal", lambda: etcd.remove(leaving, staying), 60)
    etcd.remove(leaving, staying)
    wait_for(lambda: list(etcd.ailments([leaving, staying])) == [leaving], "the removed member to stop")
    assert sorted(each.name for each in etcd.members()) == [NAMES[0], NAMES[2]]


@pytest.mark.parametrize("way", ["talos", "gateway"])
def test_a_member_that_has_lost_its_peers_says_so(rack, etcd, way):
    rack.guests[NAMES[2]].power_cut()
    rack.guests[NAMES[1]].power_cut()
    asked = etcd if way == "talos" else Etcd(identity().etcd, ADDRESSES)

    def lost():
        with pytest.raises(Unavailable) as failure:
            asked.members()
        return isinstance(failure.value, NoQuorum)

    wait_for(lost, "etcd to miss its quorum")


def test_machines_that_do_not_answer_prove_nothing(rack, etcd):
    rack.guests[NAMES[0]].power_cut()
    for asked in (etcd, Etcd(identity().etcd, ADDRESSES)):
        with pytest.raises(Unavailable, match="cannot be reached"):
            asked.members()
