"""The Proxmox back end by itself: real Pulumi and its plugin, but no steps, and VMs in which nothing runs."""

import base64
import copy
import json
import os
import uuid
from datetime import date
from pathlib import Path

import pulumi

from kubewright.model.history import History, StoredMachine
from kubewright.model.identity import Authority, Identity
from kubewright.model.intent import decide
from kubewright.model.load import parse
from kubewright.model.run import Credentials, Job, Run
from kubewright.operations.machines.proxmox import Proxmox
from tests.lab import Project
from tests.proxmox.double import TOKEN

_AUTHORITY = Authority(certificate="no certificate", key="no key")
IDENTITY = Identity(
    kubernetes=_AUTHORITY, etcd=_AUTHORITY, front_proxy=_AUTHORITY, service_account_key="no key", seed="a seed"
)
URL = "https://images.example.org/cloud.img"
LINUX = {
    "cluster": {"name": "lab", "distribution": "kubeadm", "kubernetesVersion": "1.34.3", "image": {"url": URL}},
    "proxmox": {"endpoint": "https://pve1.example.org:8006", "hosts": ["pve1", "pve2"], "datastore": "local-zfs"},
    "network": {"cni": "bridge", "subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
    "profiles": {"small": {"cpu": 2, "memory": "4Gi", "disk": "40Gi"}},
    "pools": {
        "control": {"role": "control-plane", "count": 1, "profile": "small", "firstAddress": "192.0.2.11"},
        "work": {"role": "worker", "count": 2, "profile": "small", "firstAddress": "192.0.2.21"},
    },
}
LINUX["pools"]["control"]["firstVmId"], LINUX["pools"]["work"]["firstVmId"] = 811, 821
TALOS_CLUSTER = {"name": "lab", "distribution": "talos", "kubernetesVersion": "1.34.3", "talos": {"version": "1.12.6"}}


def edited(config, edits):
    """A copy, with a value at each dotted path."""
    config = copy.deepcopy(config)
    for path, value in edits.items():
        *parents, last = path.split(".")
        section = config
        for key in parents:
            section = section.setdefault(key, {})
        section[last] = copy.deepcopy(value)
    return config


TALOS = edited(LINUX, {"cluster": TALOS_CLUSTER, "network.cni": "cilium"})


def job_for(config, token=None, **run):
    run = Run(serial=1, plan=parse(config, "lab"), renew_before=date(2000, 1, 1), **run)
    return Job(run=run, identity=IDENTITY, credentials=Credentials(proxmox_token=token))


def hypervisor(pve, config, token=TOKEN, **run):
    access = {"proxmox.endpoint": pve.endpoint, "proxmox.caFile": str(pve.ca_file)}
    return Proxmox(job_for(edited(config, access), token, **run))


def after(pve, *configs, failed=0):
    """The hypervisor of the run for the last config. The runs for the others came first, and some of them failed."""
    access, past = {"proxmox.endpoint": pve.endpoint, "proxmox.caFile": str(pve.ca_file)}, History()
    for number, config in enumerate(configs, 1):
        run = decide(parse(edited(config, access), "lab", past.standing), past, date(2030, 1, 1)).run
        completed = past.completed if number >= len(configs) - failed else run
        machines = {node.name: StoredMachine(IDENTITY.mark(node), True) for node in (completed or run).plan.nodes}
        past = History(intent=run, completed=completed, established=True, machines=machines)
    return Proxmox(Job(run=run, identity=IDENTITY, credentials=Credentials(proxmox_token=TOKEN)))


def plant(pve, config, name):
    """A node's running VM, put there without Pulumi."""
    node = parse(config, "lab").node(name)
    family, version = (
        base64.b64encode(str(one).encode()).decode() for one in (IDENTITY.mark(node), f"vm-{node.vm_id}")
    )
    parts = {
        **{f"virtio{n}": f"{node.datastore}:{it.size_gib},serial={it.name}" for n, it in enumerate(node.disks, 1)},
        **{f"net{n}": f"virtio={it.mac},bridge={it.bridge}" for n, it in enumerate(node.nics, 1)},
        **{f"hostpci{n}": f"mapping={it.mapping},pcie=1" for n, it in enumerate(node.devices)},
    }
    return pve.add_stranger(
        node.vm_id,
        name,
        node.host,
        smbios1=f"base64=1,family={family},version={version},uuid={uuid.uuid4()}",
        cores=node.cpu,
        cpu="x86-64-v2-AES",
        memory=str(node.memory_mib),
        net0=f"virtio={node.mac.upper()},bridge=vmbr0",
        tags="lab;kubewright",
        machine="q35",
        virtio0=f"{node.datastore}:{node.disk_gib}",
        **parts,
    )


def project_on(pve, folder, config):
    project = Project(folder, config, stack="lab", program=f"from {__name__} import main\n\nmain()\n")
    project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
    pve.connect(project)
    return project


def apply(project, *flags, check=True):
    __tracebackhide__ = True
    return project.up("--skip-preview", *flags, check=check)


def main():
    from kubewright.components.machines.proxmox import ProxmoxBackend
    from kubewright.components.threads import in_thread

    texts = json.loads(os.environ["PULUMI_CONFIG"])
    job = job_for(texts, texts.get("kubewright:proxmoxToken"))
    root = pulumi.ComponentResource("tests:index:Bench", "bench")
    owner, identity = pulumi.Output.from_input(IDENTITY.cluster_id), pulumi.Output.secret(IDENTITY)
    backend = ProxmoxBackend(job.plan, owner, identity, job.credentials, pulumi.ResourceOptions(parent=root))
    steps = Proxmox(job)

    def claim(node):
        if (leftover := steps.occupant(node)) and not leftover.running:  # one that runs stands for a member
            steps.remove(leftover)
        if not steps.has_image(node):
            steps.fetch_image(node)

    hook = pulumi.ResourceHook("claim", lambda args: in_thread(claim, job.plan.node(args.name)))
    hooks = pulumi.ResourceHookBinding(before_create=[hook])
    pulumi.export("incarnations", {node.name: backend.machine(node, hooks, backend.opts) for node in job.plan.nodes})
    if job.plan.addons.csi:
        pulumi.export("csiToken", backend.csi_token(root))
