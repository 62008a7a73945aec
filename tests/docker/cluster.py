"""What the scenarios on real container clusters share."""

import base64
import json
import logging
import os
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import urllib3
import yaml

from tests.lab import Project, wait_for

DEV = Path(__file__).parents[2] / "Pulumi.dev.yaml"
VIP = "10.213.7.10"
PACE, PATIENCE = 0.25, 5  # seconds between two writes, and that each may take
BUSYBOX = "registry.k8s.io/kubewright/busybox:1"
# A roll waits for each node's next heartbeat, which comes four times in a lease. The default lease is 40 s.
QUICK_HEARTBEAT = {"kind": "KubeletConfiguration", "nodeLeaseDurationSeconds": 8}
SECRET_SHAPES = r"PRIVATE KEY|LS0tLS1CRUdJTiB[FPRO]|\b[a-z0-9]{6}\.(?=[a-z]*[0-9])[a-z0-9]{16}\b"

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # it warns of each write that overlaps another


def dev(folder, control=1, work=2, **cluster):
    """The dev stack, with a gate that gives up soon and waits that end before the test run does."""
    project = Project(folder, DEV)
    project.config["cluster"] |= cluster
    project.set("pools.control.count", control)
    project.set("pools.work.count", work)
    # kubeadm gets half of the timeout for each static pod, and an upgraded etcd may take three minutes to show.
    project.set("rollout", {"timeout": 600, "healthTimeout": 60})
    return project


def upgradable(folder, control=1):
    """The dev stack a minor release behind, with kubelets that keep a roll short."""
    return dev(folder, control, kubernetesVersion="1.33.4", kubeadm={"patches": [QUICK_HEARTBEAT]})


def docker(*args):
    return subprocess.run(["docker", *args], capture_output=True, text=True, check=True).stdout.strip()


def containers():
    """Each container's id and start time: the first changes with a rebuild, the second with a restart."""
    ids = docker("ps", "--all", "--quiet").split()
    found = json.loads(docker("inspect", *ids)) if ids else []
    return {c["Name"].lstrip("/"): (c["Id"], c["State"]["StartedAt"]) for c in found}


def assert_nothing_left():
    assert containers() == {}
    assert docker("volume", "ls", "--quiet") == ""
    assert docker("network", "ls", "--quiet", "--filter=type=custom") == ""


def nodes(project):
    return {n["metadata"]["name"]: n for n in json.loads(project.kubectl("get", "nodes", "-o", "json"))["items"]}


def is_ready(node):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"]["conditions"])


def etcd_members(name):
    """Asked on a node with the node's own certificate, so that none of the product's code is trusted."""
    pki = "/etc/kubernetes/pki/etcd"
    tls = ["--cacert", f"{pki}/ca.crt", "--cert", f"{pki}/peer.crt", "--key", f"{pki}/peer.key"]
    answer = docker("exec", name, "curl", "-sSf", *tls, "-d", "{}", "https://127.0.0.1:2379/v3/cluster/member/list")
    return sorted(member.get("name", "unstarted") for member in json.loads(answer)["members"])


def vip_holders():
    running = docker("ps", "--format={{.Names}}", "--filter=name=control").split()
    return [name for name in running if f" {VIP}/" in docker("exec", name, "ip", "-o", "address")]


def assert_converged(project, control, work):
    """`control` and `work` are the numbers of the nodes that should exist; nothing else may."""
    assert_members(project, [f"dev-control-{n}" for n in control], [f"dev-work-{n}" for n in work])


def assert_members(project, control_planes, workers):
    expected = sorted(control_planes + workers)
    found = nodes(project)
    assert sorted(found) == expected
    assert sorted(containers()) == expected
    assert [name for name, node in found.items() if not is_ready(node) or node["spec"].get("unschedulable")] == []
    assert etcd_members(control_planes[0]) == control_planes
    project.assert_no_changes()


def assert_version(project, version):
    """Of every kubelet, control-plane pod and kube-proxy."""
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes(project).values()} == {version}
    images = project.kubectl("-n", "kube-system", "get", "pods", "-o", "jsonpath={..containers[*].image}")
    assert set(re.findall(r"/kube-[\w-]+:(\S+)", images)) == {version}


def assert_no_secrets(project):
    assert not re.search(SECRET_SHAPES, project.log)
    assert not re.search(SECRET_SHAPES, project.state_text())


def apply(project, *objects):
    project.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))


def pod_spec(script, **more):
    container = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **more}


def deploy(project, name, replicas=1, script="sleep 100000", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(script, **spec)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    apply(project, {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
    project.kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")


class Writer:
    """Creates ConfigMaps through the VIP without pause, and remembers which ones the API acknowledged."""

    def __init__(self, project):
        config = yaml.safe_load(project.kubeconfig().read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        assert cluster["server"] == f"https://{VIP}:6443"
        pair = project.folder / "writer.pem"
        pair.write_bytes(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        context.load_cert_chain(pair)
        timeout = urllib3.Timeout(connect=2, read=PATIENCE)  # or TCP's retries would hide an address that nobody has
        self._http = urllib3.PoolManager(ssl_context=context, retries=False, timeout=timeout)
        self._url = cluster["server"] + "/api/v1/namespaces/default/configmaps"
        self.acknowledged = {}  # name: when
        self._failures, self._log = [], project.folder / "pulumi.log"
        self.stop = threading.Event()

    def run(self):
        """A write that hangs does not hold up the next, as with a cluster's many clients."""
        with ThreadPoolExecutor(32) as pool:
            while not self.stop.wait(PACE):
                pool.submit(self._write, f"write-{time.time_ns()}")

    def _write(self, name):
        began, said = time.monotonic(), self._log.stat().st_size
        try:
            outcome = self._http.request("POST", self._url, json={"metadata": {"name": name}}).status
        except urllib3.exceptions.HTTPError as error:  # not acknowledged, so nothing was promised
            outcome = type(error).__name__
        if outcome == 201:
            self.acknowledged[name] = time.monotonic()
        else:
            self._failures.append((began, str(outcome), said))

    def longest_gap(self):
        """The most seconds between two acknowledgements with a failed write between them, and what went on.

        Where every write only takes long, the API was there: all nodes share this machine's cores and disk.
        """
        self.await_write()
        time.sleep(PATIENCE)  # a write that hangs has yet to count as failed
        gaps = [(0, "no write failed")]
        for start, end in pairwise(sorted(self.acknowledged.copy().values())):
            if failed := sorted(each for each in self._failures if start - PACE <= each[0] < end):
                said = self._log.read_bytes()[: failed[0][2]].decode(errors="replace").splitlines()[-4:]
                gaps.append((end - start, "\n".join([", ".join(why for _, why, _ in failed), *said])))
        return max(gaps)

    def await_write(self):
        before = len(self.acknowledged)
        wait_for(lambda: len(self.acknowledged) > before, "a write through the VIP", timeout=120)

    def assert_none_lost(self):
        self.await_write()
        acknowledged = set(self.acknowledged.copy())
        stored = self._http.request("GET", self._url, timeout=30).json()["items"]
        assert acknowledged - {item["metadata"]["name"] for item in stored} == set()


@contextmanager
def writing(project):
    writer = Writer(project)
    thread = threading.Thread(target=writer.run)
    thread.start()
    try:
        writer.await_write()
        yield writer
        writer.assert_none_lost()
    finally:
        writer.stop.set()
        thread.join()


def events(output, verbs):
    """The steps' progress lines as they came. Pulumi repeats some."""
    return list(dict.fromkeys(re.findall(rf"(dev-\w+-\d): ({verbs})", output)))


def kill_at(project, pattern, *flags):
    """SIGKILL `pulumi up` when it prints the pattern, and clear the lock that this leaves."""
    with project.start_up(*flags) as run:
        run.wait_for_output(pattern)
        run.kill()
        run.wait()
    project.pulumi("cancel", "--yes")


def pinged(inventory, folder, group):
    """The hosts of a group that answer the real Ansible's ping."""
    (path := folder / "hosts.yaml").write_text(inventory)
    env = os.environ | {"ANSIBLE_HOME": str(folder), "ANSIBLE_SSH_ARGS": "-F none", "LC_ALL": "C.UTF-8"}
    command = ["ansible", "--inventory", path, "--module-name=ping", group]
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return sorted(re.findall(r"^(\S+) \| SUCCESS", done.stdout, re.MULTILINE))
