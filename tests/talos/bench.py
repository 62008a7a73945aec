"""The lab stack on the Proxmox double, with the Talos double in every VM, driven by the real Pulumi."""

import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from tests.addons import charts
from tests.lab import Project, wait_for
from tests.proxmox.double import SECRET, Pve
from tests.talos.double import pki
from tests.talos.double.client import Failed, kubelet_client
from tests.talos.double.disk import Journal
from tests.talos.double.etcd import gateway
from tests.talos.double.factory import Factory
from tests.talos.double.guest import TalosGuest
from tests.talos.jobs import ROOT

DISRUPTIONS = ("reboot", "upgrade", "power off", "reset")
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


class Bench:
    """Pulumi.lab.yaml as it is, but for where Proxmox, the Image Factory and the charts are found."""

    def __init__(self, folder, edits=None):
        self._stack = ExitStack()
        (shared := folder / "shared").mkdir()
        self.journal = Journal(shared)
        self.factory = self._stack.enter_context(Factory(shared))
        router = ["192.0.2.1/24", "2001:db8:1::1/64"]
        self.pve = self._stack.enter_context(Pve(folder / "pve", partial(TalosGuest, shared), router))
        self.project = Project(folder / "project", ROOT / "Pulumi.lab.yaml", stack="lab")
        self.pve.connect(self.project)
        self.set(
            {
                "cluster.talos.factory": self.factory.url,
                "addons.cilium.chart": charts.real_or_small("cilium"),
                "addons.csi.chart": charts.real_or_small("proxmox-csi-plugin"),
                "rollout.timeout": 240,
            }
            | (edits or {})
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._stack.__exit__(*error)
        assert self.journal.of("crash", "unplanned reboot") == []

    def set(self, edits):
        for path, value in edits.items():
            self.project.set(path, value)

    def guest(self, name):
        """A lost host keeps the VM that the node had before."""
        namesakes = [vm for vm in list(self.pve.vms.values()) if vm.name == name]
        return max(namesakes, key=lambda vm: vm.running).guest

    @property
    def config(self):
        """That of a control plane which runs."""
        vms = sorted(self.pve.vms.values(), key=lambda vm: vm.name)
        return next(vm.guest.config for vm in vms if vm.running and "control" in vm.name)

    def nodes(self):
        return {
            node["metadata"]["name"]: node
            for node in json.loads(self.project.kubectl("get", "nodes", "-ojson"))["items"]
        }

    def etcd_members(self):
        """Asked on a control plane, and so past any firewall."""
        settings = self.config.cluster["etcd"]
        ca, certificate, key = pki.issue(self.project.folder.parent / "client", "etcd", settings["ca"])
        url = gateway(self.journal.path.parent, settings["advertisedSubnets"][0].partition("/")[0])
        curl = ["curl", "-fsS", f"{url}/v3/cluster/member/list", "--data", '{"linearizable": true}', "--max-time", "20"]
        curl += ["--retry", "5"]  # etcd answers 503 while it elects a leader
        curl += ["--cacert", str(ca), "--cert", str(certificate), "--key", str(key)]
        answer = subprocess.check_output(self.guest(self.config.hostname).wire.command(*curl))
        members = json.loads(answer)["members"]
        return sorted(f"{each.get('name')}{' (learner)' if each.get('isLearner') else ''}" for each in members)

    def assert_converged(self, control, work):
        """`control` and `work` are the numbers of the nodes that should exist; nothing else may."""
        self.assert_members([f"lab-control-{number}" for number in control], [f"lab-work-{number}" for number in work])

    def assert_members(self, control_planes, workers):
        expected, nodes = sorted(control_planes + workers), self.nodes()
        assert sorted(nodes) == expected
        assert sorted(vm.name for vm in self.pve.vms.values() if vm.running) == expected
        assert len(self.pve.vms) == len(expected)
        for node in nodes.values():
            assert [each["status"] for each in node["status"]["conditions"]] == ["True"]
            assert not node["spec"].get("unschedulable")
        assert self.etcd_members() == control_planes
        assert all(self.guest(name).config.of_kind("Layer2VIPConfig") for name in control_planes)
        self.project.assert_no_changes()

    def secrets(self):
        machine, cluster = self.config.machine, self.config.cluster
        keys = [
            each["key"] for each in (machine["ca"], cluster["ca"], cluster["etcd"]["ca"], cluster["serviceAccount"])
        ]
        return [
            SECRET,
            machine["token"],
            cluster["token"],
            cluster["secret"],
            cluster["secretboxEncryptionSecret"],
            *keys,
        ]

    def assert_no_secrets(self, secrets):
        for text in (self.project.log, self.project.state_text()):
            assert not [secret[:6] for secret in secrets if secret in text]
            assert not re.search("PRIVATE KEY", text)

    def run_pod_on(self, name):
        security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        spec = {"nodeName": name, "securityContext": security, "containers": [{"name": "main", "image": "pause"}]}
        pod = {"metadata": {"generateName": "work-"}, "spec": spec}
        kubelet_client(self.config)("POST", "/api/v1/namespaces/default/pods", pod)

    def edit(self, edits, *flags, dead=()):
        """`pulumi up` for an edit, under the rules that hold for every edit. Returns what the nodes went through."""
        members = set(self.etcd_members()) - set(dead)
        for name in self.nodes().keys() - set(dead):
            self.run_pod_on(name)
        start = time.monotonic()
        self.set(edits)
        with self.writing():
            self.project.up("--skip-preview", *flags)
        events = [event for event in self.journal.read() if event["time"] >= start]
        assert_one_control_plane_at_a_time(events, members)
        assert [event for event in events if event["what"] in ("bootstrap", "crash", "unplanned reboot")] == []
        assert [event for event in events if event["what"] in DISRUPTIONS and event["drained"] is False] == []
        assert [event for event in events if event.get("force") or event.get("in_etcd") or event.get("held_vip")] == []
        return events

    @contextmanager
    def writing(self):
        """Writes through the VIP throughout, and checks that none that was acknowledged is lost."""
        kube, acknowledged, stop = kubelet_client(self.config), [], threading.Event()

        def write():
            while not stop.wait(0.5):
                with suppress(Failed):
                    made = kube("POST", CONFIG_MAPS, {"metadata": {"name": f"write-{time.time_ns()}"}})
                    acknowledged.append(made["metadata"]["name"])

        (thread := threading.Thread(target=write)).start()
        try:
            yield
            count = len(acknowledged)
            wait_for(lambda: len(acknowledged) > count, "a write through the VIP")
        finally:
            stop.set()
            thread.join()
        assert set(acknowledged) <= {each["metadata"]["name"] for each in kube.items(CONFIG_MAPS)}


def assert_one_control_plane_at_a_time(events, members):
    """A member is down from the moment it is told to stop until its API server is ready again."""
    members, down = set(members), set()
    for event in events:
        node, what = event["node"], event["what"]
        if what == "serving":
            members.add(node)
            down.discard(node)
        elif node in members and what in ("down", *DISRUPTIONS):
            assert not down - {node}, f"{node}: {what} while {down} is down"
            down.add(node)
            if what == "reset":
                members.remove(node)
                down.remove(node)
    assert not down


def order(events, *kinds):
    """Such as "control-1 reboot", for the events of these kinds."""
    return [f"{event['node'].removeprefix('lab-')} {event['what']}" for event in events if event["what"] in kinds]
