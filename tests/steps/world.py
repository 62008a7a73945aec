"""A cluster in memory, fast enough to run the real steps through thousands of edits and kills.

It stands for the hypervisor, the distribution, the API, etcd and Pulumi's order of work, and it fails the test the
moment a step costs etcd its quorum or disrupts a node that was not drained. The real things run in tests/docker.
"""

import copy
import dataclasses
import itertools
import pickle
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, StoredMachine
from kubewright.model.identity import Authority, Identity
from kubewright.model.intent import decide
from kubewright.model.labels import ZONE
from kubewright.model.load import parse, read_stack_file
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.model.versions import minor
from kubewright.operations.clients.etcd import Member, NoQuorum
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.distributions.base import Distribution, Presence
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.steps import bootstrap, claim, healthy, join, prepare, rejoin, retire, rollout, take_out
from kubewright.operations.steps.live import Live

AUTHORITY = Authority(certificate="certificate", key="key")
IDENTITY = Identity(kubernetes=AUTHORITY, etcd=AUTHORITY, front_proxy=AUTHORITY, service_account_key="", seed="")


POISON = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA breaks-a-service"


DEV = Path(__file__).parents[2] / "Pulumi.dev.yaml"


def dev(control=3):
    config = {key.removeprefix("kubewright:"): value for key, value in read_stack_file(DEV.read_text()).items()}
    config["cluster"]["kubernetesVersion"] = "1.34.0"
    config["pools"]["control"]["count"] = control
    return config


def on_proxmox(**proxmox):
    config = dev()
    del config["docker"]
    config["cluster"]["image"] = {"path": "node.qcow2"}
    config["network"]["gateway"] = "10.213.7.1"
    access = {"endpoint": "https://pve1.example.org:8006", "hosts": ["pve1", "pve2", "pve3"], "datastore": "tank"}
    return config | {"proxmox": access | proxmox}


def assert_converged(world, config):
    assert world.decide(config).run is world.history.intent, "the next preview is not empty"
    plan = world.history.intent.plan
    assert sorted(world.nodes) == sorted(world.boxes) == sorted(node.name for node in plan.nodes)
    assert sorted(world.members) == sorted(node.name for node in plan.control_planes)
    assert world.bootstraps == 1
    for node in plan.nodes:
        box, found = world.boxes[node.name], world.nodes[node.name]
        assert (box.node.birth, box.memory, box.version) == (node.birth, node.memory_mib, node.kubernetes_version)
        assert box.patches == patches(node)
        assert world.up_and_member(node.name)
        assert not found["spec"].get("unschedulable")
        assert found["metadata"]["labels"] == node.labels | ({ZONE: box.host} if node.provider_id else {})
        assert world.members.get(node.name, node.address) == node.address


def patches(node):
    return node.kubeadm.patches if node.kubeadm else ()


class Killed(BaseException):
    pass


@dataclass
class Box:
    node: Node  # as it was made
    memory: int
    running: bool = True
    presence: Presence = Presence.BLANK
    version: str | None = None
    patches: tuple = ()
    keys: tuple = ()  # stands for every live setting
    agent: bool = True  # Cilium's
    etcd_only: bool = False  # all but its etcd member is dead
    fault: str | None = None
    host: str | None = None
    sent_to: str | None = None  # by us; a machine that someone else moved since stays where it is


class World:
    def __init__(self):
        self.boxes, self.members, self.nodes = {}, {}, {}
        self.history = History()
        self.guards = {}  # by node: the Box that each was made for
        self.volumes = []  # (PersistentVolume, the node that it is attached to)
        self.bad = lambda node: None  # "boot" or "services" for a machine that fails in that
        self.bootstraps = 0
        self.fuse = None  # how many more changes happen before the kill
        self.plan = None
        self.acts = []
        self.fatal_to_agent = None  # a version on which Cilium's agent does not start
        self.locked = set()
        self.unresolved = set()  # endpoints that lead nowhere
        self.shut_out = False  # of etcd, by a firewall

    def __deepcopy__(self, memo):
        """Plans never change, and are most of it."""
        frozen = (self.history, self.plan, *(box.node for box in (*self.boxes.values(), *self.guards.values())))
        twin = World()
        vars(twin).update(copy.deepcopy(vars(self), memo | {id(each): each for each in frozen}))
        return twin

    def act(self, what, name):
        if self.fuse is not None:
            if self.fuse == 0:
                raise Killed
            self.fuse -= 1
        self.acts.append((what, name))

    def up_and_member(self, name):
        box = self.boxes.get(name)
        return bool(box and box.running and box.presence is Presence.MEMBER)

    def votes(self, name):
        box = self.boxes.get(name)
        return self.up_and_member(name) or bool(box and box.running and box.etcd_only)

    def quorum(self, without=None):
        return 2 * sum(self.votes(name) and name != without for name in self.members) > len(self.members)

    def answers(self, addresses):
        return any(self.votes(name) and address in addresses for name, address in self.members.items())

    def require_harmless(self, name):
        """Called before a machine stops serving."""
        if self.up_and_member(name) and name in self.nodes:
            assert self.nodes[name]["spec"].get("unschedulable"), f"{name} was not drained"
        if name in self.members and self.quorum() and len(self.plan.control_planes) > 1 and len(self.members) > 1:
            assert self.quorum(without=name), f"disrupting {name} costs the quorum"

    def require_no_skew(self, node):
        """Called before a kubelet starts with the node's version."""
        versions = [
            self.boxes[name].version for name in self.members if self.up_and_member(name) and self.plan.node(name)
        ]
        behind = [version for version in versions if minor(version) < minor(node.kubernetes_version)]
        assert node.is_control_plane or not behind, f"{node.name} would be newer than a control plane"

    def refresh(self):
        stored = self.history.machines
        found = {n: StoredMachine(stored[n].mark, box.running, box.host) for n in stored if (box := self.boxes.get(n))}
        self.record(machines=found)

    def record(self, **changes):
        self.history = dataclasses.replace(self.history, **changes)

    def decide(self, config):
        return decide(parse(config, "dev", self.history.standing), self.history, date(2030, 1, 1))

    def up(self, config):
        intent = self.decide(config)
        if intent.run is self.history.intent:
            return
        run, self.plan = intent.run, intent.run.plan
        self.record(intent=run, intent_text=intent.text)
        self._step(prepare.prepare, run)
        self.record(job=Job(run=run, identity=IDENTITY))
        waiting = {name for wave in run.waves for name in wave}
        first = [node for node in run.plan.nodes if node.name not in waiting]
        for node in first:
            self._converge_machine(self.live(run), node)
        bootstrap.bootstrap(self.live(run))
        self.record(established=True)
        for node in first:
            self._converge_guard(node.name)
        for number, wave in enumerate(run.waves, 1):
            self._step(take_out.take_out, run, number)
            for name in wave:
                self._converge_machine(self.live(run), run.plan.node(name))
                self._converge_guard(name)
            self._step(rejoin.rejoin, run, number)
        for step in (rollout.rollout, join.join, retire.retire, healthy.healthy):
            step(self.live(run))
        self.record(completed=run)
        for name in [name for name in self.history.machines if not run.plan.node(name)]:
            self._delete_machine(name)

    def up_again_if_told(self, config):
        """A node that is down for no reason that a refresh shows gets the first wave only in the second run."""
        try:
            self.up(config)
        except KubewrightError as refusal:
            if "is out of service and has a later wave" not in str(refusal):
                raise
            self.up(config)

    def live(self, run):
        return InMemory(Job(run=run, identity=IDENTITY), self)

    def _step(self, step, run, *number):
        said = step(self.live(run), *number)
        if number:
            self.act("record", step.__name__)
        if said:
            self.record(in_line=tuple(said.rpartition(":")[2].split()))

    def _converge_guard(self, name):
        if (guarded := self.guards.get(name)) is not self.boxes[name]:
            if guarded:
                self.act("guard", name)
                assert name not in {*self.nodes, *self.members}, f"the old guard of {name} would not go"
            self.guards[name] = self.boxes[name]

    def _converge_machine(self, live, node):
        stored = self.history.machines.get(node.name)
        if stored and stored.mark.birth != node.birth:
            self._delete_machine(node.name)
        if node.name not in self.history.machines:
            claim.claim(live, node)
            self.act("create", node.name)
            assert node.name not in self.boxes
            self.boxes[node.name] = Box(node, node.memory_mib, fault=self.bad(node), host=node.host, sent_to=node.host)
            self.act("record", node.name)
        elif not stored.running:
            self.boxes[node.name].running = True
        host = self.history.machines[node.name].host if node.name in self.history.machines else node.host
        self.record(machines=self.history.machines | {node.name: StoredMachine(IDENTITY.mark(node), True, host)})

    def _delete_machine(self, name):
        self.act("delete", name)
        if self.history.established:
            assert name not in self.nodes, f"the guard would stop the deletion of {name}"
            assert name not in self.members, f"the guard would stop the deletion of {name}"
        else:  # no guard stands yet
            self.nodes.pop(name, None)
            self.bootstraps -= bool(self.members.pop(name, None))
        self.boxes.pop(name, None)
        self.guards.pop(name, None)
        self.record(machines={key: value for key, value in self.history.machines.items() if key != name})


class InMemory(Live):
    def __init__(self, job, world):
        super().__init__(job)
        self.world = world

    @cached_property
    def hypervisor(self):
        return Machines(self.job, self.world)

    @cached_property
    def distribution(self):
        return System(self.job, self.world)

    @cached_property
    def kube(self):
        return Api(self.world, self.api_servers)

    @cached_property
    def etcd(self):
        return Etcd(self.world, [node.address for node in self.control_planes])


class Machines(Hypervisor):
    def __init__(self, job, world):
        super().__init__(job)
        self.world = world

    def findings(self, creating):
        return []

    def inventory(self):
        boxes = {name: box for name, box in self.world.boxes.items() if box.host not in self.plan.lost_hosts}
        return {name: Machine(IDENTITY.mark(box.node), box.running, box.host, name) for name, box in boxes.items()}

    def occupant(self, node):
        return self.inventory().get(node.name)

    def has_image(self, node):
        return True

    def fetch_image(self, node):
        raise AssertionError("the image is there")

    def remove(self, machine):
        self.world.act("sweep", machine.handle)
        assert machine.handle not in self.world.members
        del self.world.boxes[machine.handle]

    def pending(self, node):
        box = self.world.boxes[node.name]
        return Pending(disruptive=() if box.running and box.memory == node.memory_mib else ("memory",))

    def update(self, node):
        pass

    def require_free(self, node, deleting):
        if node.name in self.world.locked:
            raise KubewrightError(f"{node.name}: is locked")

    def restart(self, node):
        self.world.act("stop", node.name)
        self.world.require_harmless(node.name)
        self.world.boxes[node.name].running = False
        self.world.boxes[node.name].memory = node.memory_mib
        self.start(node)

    def stop(self, node):
        self.world.act("stop", node.name)
        self.world.boxes[node.name].running = False

    def misplaced(self, node):
        box = self.world.boxes[node.name]
        return [] if node.host in (box.host, box.sent_to) else [f"host {box.host} -> {node.host}"]

    def migrate(self, node):
        self.world.act("migrate", node.name)
        self.world.require_harmless(node.name)
        self.world.boxes[node.name].host = self.world.boxes[node.name].sent_to = node.host

    def start(self, node):
        self.world.act("start", node.name)
        self.world.boxes[node.name].running = True


class System(Distribution):
    def __init__(self, job, world):
        super().__init__(job)
        self.world = world

    def probe(self, node):
        box = self.world.boxes.get(node.name)
        assert not box or box.node.birth == node.birth, f"{node.name} would be taken for a stranger"
        return box.presence if box and box.running and box.fault != "boot" else Presence.UNREACHABLE

    def _enter(self, node):
        world, box = self.world, self.world.boxes[node.name]
        assert box.presence is Presence.BLANK
        assert node.name not in world.members
        box.version, box.patches, box.keys = node.kubernetes_version, patches(node), self.plan.ssh_keys
        box.presence = Presence.MEMBER
        if node.is_control_plane:
            world.members[node.name] = node.address
        self.register(node)

    def bootstrap(self, node, snapshot):
        self._begin("bootstrap", node)
        self.world.bootstraps += 1
        self._enter(node)

    def join(self, node, via):
        assert self.world.up_and_member(via.name)
        assert self.world.quorum()
        self.world.require_no_skew(node)
        self._begin("join", node)
        self._enter(node)

    def _begin(self, what, node):
        box = self.world.boxes[node.name]
        self.world.act(f"begin {what}", node.name)
        assert box.presence is Presence.BLANK
        box.presence = Presence.PARTIAL
        self.world.act(what, node.name)
        box.presence = Presence.BLANK

    def register(self, node):
        metadata = {"name": node.name, "labels": {}, "annotations": {}, "resourceVersion": "1"}
        self.world.nodes[node.name] = {"metadata": metadata, "spec": {}}

    def pending(self, node):
        box = self.world.boxes[node.name]
        return Pending(
            live=() if box.keys == self.plan.ssh_keys else ("keys",),
            disruptive=() if (box.version, box.patches) == (node.kubernetes_version, patches(node)) else ("version",),
        )

    def update(self, node):
        if (box := self.world.boxes[node.name]).keys != self.plan.ssh_keys:
            self.world.act("update", node.name)
            box.keys = self.plan.ssh_keys

    def ailment(self, node):
        box = self.world.boxes[node.name]
        return "a service fails" if POISON in box.keys or box.fault == "services" else ""

    def upgrade(self, node):
        self.world.act("upgrade", node.name)
        self.world.require_no_skew(node)
        self.world.require_harmless(node.name)
        box = self.world.boxes[node.name]
        box.version, box.agent = node.kubernetes_version, node.kubernetes_version != self.world.fatal_to_agent
        box.patches = patches(node)

    def reset(self, node):
        self.world.act("reset", node.name)
        assert node.name not in self.world.members, f"{node.name} was wiped while in etcd"
        self.world.boxes[node.name].presence = Presence.BLANK

    def logs(self, node):
        return ""


def _merge(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        elif value is None:
            target.pop(key, None)
        else:
            target[key] = value


class Api:
    ticks = itertools.count()

    def __init__(self, world, servers):
        self.world, self.servers = world, servers

    def _require_quorum(self):
        if not self.world.quorum() or not self.world.answers(self.servers):
            raise Unavailable("no quorum")

    def require_ready(self, server):
        self._require_quorum()
        names = [name for name, address in self.world.members.items() if address == server]
        vip = self.world.plan.network.vip
        shared = {vip, f"https://{vip}:6443", self.world.plan.endpoint} - self.world.unresolved
        if server not in shared and not any(map(self.world.up_and_member, names)):
            raise Unavailable(f"{server} is down")

    def _node(self, name):
        node, box = pickle.loads(pickle.dumps(self.world.nodes[name])), self.world.boxes.get(name)
        node["status"] = {"conditions": [{"type": "Ready", "status": str(self.world.up_and_member(name))}]}
        node["status"]["nodeInfo"] = {"kubeletVersion": f"v{(box and box.version) or '1.0.0'}"}
        return node

    def nodes(self):
        self._require_quorum()
        return {name: self._node(name) for name in list(self.world.nodes)}

    def find(self, path):
        if "/leases/" in path:
            return {"spec": {"renewTime": next(self.ticks)}}
        self._require_quorum()
        name = path.removeprefix("/api/v1/nodes/")
        return self._node(name) if name in self.world.nodes else None

    def items(self, path):
        self._require_quorum()
        names = list(self.world.nodes)
        if path.endswith("/kube-system/daemonsets"):
            counts = dict.fromkeys(("desired", "current", "updated"), len(names))
            status = {f"{key}NumberScheduled": count for key, count in counts.items()} | {"observedGeneration": 1}
            spec = {"selector": {"matchLabels": {"k8s-app": "cilium"}}}
            return [{"metadata": {"name": "cilium", "namespace": "kube-system"}, "spec": spec, "status": status}]
        if path.endswith("pods?labelSelector=k8s-app=cilium"):
            return [
                {
                    "metadata": {"name": f"cilium-{name}"},
                    "spec": {"nodeName": name},
                    "status": {"conditions": [{"type": "Ready", "status": str(self.world.boxes[name].agent)}]},
                }
                for name in names
                if self.world.up_and_member(name)
            ]
        if path.endswith("/persistentvolumes"):
            return [volume for volume, _ in self.world.volumes]
        if path.endswith("/volumeattachments"):
            return [
                {"spec": {"nodeName": name, "source": {"persistentVolumeName": volume["metadata"]["name"]}}}
                for volume, name in self.world.volumes
                if name and not self.world.nodes[name]["spec"].get("unschedulable")
            ]
        return []

    def patch(self, path, body):
        self._require_quorum()
        name = path.removeprefix("/api/v1/nodes/")
        self.world.act("patch", name)
        _merge(self.world.nodes[name], body)

    def delete(self, path):
        self._require_quorum()
        name = path.removeprefix("/api/v1/nodes/")
        self.world.act("delete Node", name)
        del self.world.nodes[name]


class Etcd:
    def __init__(self, world, servers):
        self.world, self.servers = world, servers

    def members(self):
        if self.world.shut_out or (self.world.quorum() and not self.world.answers(self.servers)):
            raise Unavailable("no answer in time")
        if not self.world.quorum():
            raise NoQuorum("no quorum")
        return [Member(name, name, address, False) for name, address in self.world.members.items()]

    def ailments(self, members):
        return {member: "down" for member in members if not self.world.votes(member.name)}

    def leader(self, asking):
        return asking.id

    def remove(self, member, via):
        self.world.act("leave etcd", member.name)
        assert self.world.quorum()
        planned = len(self.world.plan.control_planes)
        assert len(self.world.members) > 2 or planned == 1, f"removing {member} leaves etcd with one member"
        del self.world.members[member.name]
        assert self.world.quorum(), f"removing {member} costs the quorum"

    def snapshot(self, member, file):
        file.write(b"snapshot")
