"""The preflight of `pulumi up`, which is also the Proxmox part of `kubewright doctor`."""

import re
import socket

import pytest

from kubewright.model.history import History
from kubewright.model.run import Credentials
from kubewright.operations.inspection import doctor
from kubewright.operations.machines.proxmox import Proxmox, privileges
from kubewright.operations.machines.proxmox.api import OFFLINE
from tests.proxmox.bench import LINUX, TALOS, edited, hypervisor, job_for, plant
from tests.proxmox.double import SECRET, TOKEN, Pve
from tests.proxmox.double.state import GIB

CSI = {"addons.csi": {"storageClasses": {"fast": {"storage": "local-zfs"}}}}
GPU = {"pools.work.devices": [{"mapping": "gpu"}]}


def check(steps, creating=None):
    found = steps.findings(steps.plan.nodes if creating is None else creating)
    assert all(finding.fix and SECRET not in str(finding) for finding in found)
    return [("" if finding.blocking else "warning: ") + str(finding) for finding in found]


def test_five_faults_are_reported_in_one_run_that_changes_nothing(pve):
    pve.revoke("VM.Config.CPU")
    pve.storages["local"].content.remove("import")
    pve.hosts["pve2"].bridges = ("vmbr1",)
    pve.add_stranger(811, "mail")
    found = check(hypervisor(pve, edited(LINUX, {"proxmox.hosts": ["pve1", "pve2", "pve9"], "pools.work.count": 3})))
    expected = [
        r"lacks VM.Config.CPU on /vms, for VMs; .*pveum role modify",
        r"no host pve9 .*; use one of pve1, pve2, pve3",
        r"local does not allow `import` content; run `pvesm set local --content (\w+,){3}import`",
        r"pve2 has no bridge vmbr0 .*\(vmbr1\)",
        r"lab-control-1: .* taken by VM 811 \(mail, on pve1\).*; set pools.control.firstVmId",
    ]
    assert len(found) == len(expected) and all(map(re.search, expected, found)), found
    assert {request.method for request in pve.requests} == {"GET"}


def stranger(**values):
    return lambda pve: pve.add_stranger(100, "mail", **values)


def host(**values):
    return lambda pve: vars(pve.hosts["pve1"]).update(values)


def storage(**values):
    return lambda pve: vars(pve.storages["local-zfs"]).update(values)


def nothing(pve):
    pass


FAULTS = {
    "old version": ({}, lambda pve: setattr(pve, "version", "8.3.5"), "^Proxmox VE 8.3.5 .*upgrade to 8.4"),
    "no download": (
        {},
        lambda pve: pve.revoke("Sys.AccessNetwork", "Sys.Modify"),
        "^the .*Sys.AccessNetwork on /nodes",
    ),
    "no start order": ({"proxmox.vm.startupOrder": 1}, lambda pve: pve.revoke("Sys.Modify"), "^the .*Sys.Modify on /,"),
    "no pool": ({"pools.work.vm.pool": "k8s"}, lambda pve: pve.revoke("Pool.Audit"), "^the .*Pool.Audit on /pool/k8s,"),
    "no migration": (
        {"proxmox.maintenance": "pve2"},
        lambda pve: pve.revoke("VM.Migrate"),
        "^the .*VM.Migrate on /vms",
    ),
    "a pool's CPU type": ({"pools.work.vm.cpuType": "epyc"}, nothing, "^pools.work.vm.cpuType: pve. knows no epyc"),
    "no CSI user": (CSI, lambda pve: pve.revoke("User.Modify"), "^the .*User.Modify on /access/groups.*csiToken"),
    "no VLAN": ({"network.vlan": 30}, lambda pve: pve.revoke("SDN.Use"), "^the .* on /sdn/zones/localnetwork/vmbr0/30"),
    "offline host": ({}, host(online=False), "^the host pve1 is offline"),
    "unknown storage": (
        {"proxmox.datastore": "tank"},
        nothing,
        r"^pve1 has no storage tank.*\(ceph, local-lvm, local-zfs",
    ),
    "storage for files": ({"proxmox.datastore": "local"}, nothing, "^the storage local does not allow `images`"),
    "images on ZFS": ({"proxmox.imageDatastore": "local-zfs"}, nothing, "^the .*a storage that holds files"),
    "thin and full": ({}, storage(free=10 * GIB), "^warning: the storage local-zfs on pve1 has 10 GiB free"),
    "thick and full": ({}, storage(free=10 * GIB, type="lvm"), "^the storage local-zfs on pve1 has 10 GiB free"),
    "tight memory": ({}, host(memory=10 * GIB), "^warning: pve1 has 2.0 GiB of memory free"),
    "too little memory": ({}, host(memory=2 * GIB, used=GIB), "^pve1 has 1.0 GiB of memory free"),
    "hidden memory": ({}, lambda pve: pve.revoke("Sys.Audit"), "^warning: the free memory of pve1 is unknown"),
    "too many CPUs": ({}, host(cpus=1), "^profiles.small.cpu is 2, and pve1 has 1"),
    "MTU": ({"network.mtu": 1500}, host(mtus={"vmbr0": 1450}), "^network.mtu: 1500 is more than the 1450 of vmbr0 on"),
    "MTU of a plain bridge": ({"network.mtu": 9000}, nothing, "^network.mtu: 9000 is more than the 1500 of vmbr0 on"),
    "MTU of another card": (
        {"pools.work.nics": [{"bridge": "vmbr1", "mtu": 9000}]},
        host(mtus={"vmbr0": 9000}),
        "^pools.work.nics: 9000 is more than the 1500 of vmbr1",
    ),
    "CPU type": ({"proxmox.vm.cpuType": "x86-64-v2-aes"}, nothing, "^proxmox.vm.cpuType: .*; .*x86-64-v2-AES"),
    "unknown mapping": (GPU, nothing, "^there is no PCI mapping gpu"),
    "mapping elsewhere": (GPU, lambda pve: pve.mappings.update(gpu=["pve3"]), r"^the PCI mapping gpu has 0 device"),
    "container's id": ({}, lambda pve: pve.add_stranger(821, "dns", kind="lxc"), "^lab-work-1: .* container 821"),
    "address": ({}, stranger(ipconfig0="ip=192.0.2.21/24"), "^lab-work-1: 192.0.2.21 is also configured on VM 100"),
    "sleeping address": ({}, stranger(ipconfig0="ip=192.0.2.21/24", running=False), "^warning: lab-work-1: 192"),
    "VIP": ({}, stranger(ipconfig0="ip=192.0.2.10/24"), "^network.vip: 192.0.2.10 is also configured"),
    "MAC": (
        {"pools.work.nodes": {"lab-work-1": {"mac": "02:00:00:00:00:AB"}}},
        stranger(net0="virtio=02:00:00:00:00:AB,bridge=vmbr0"),
        "^lab-work-1: 02:00:00:00:00:ab is also configured",
    ),
    "CSI storage": ({"addons.csi.storageClasses.a.storage": "tank"}, nothing, "^warning: addons.csi.storageClasses.a"),
    "no file": ({"cluster.image": {"path": "missing.qcow2"}}, nothing, "^cluster.image.path: missing.qcow2: No such"),
    "a pool's file": ({"pools.work.image": {"path": "gone.qcow2"}}, nothing, "^pools.work.image.path: gone.qcow2: No"),
    "no image": ({"cluster.image": {"path": __file__}}, nothing, "^cluster.image.path: .* is not a qcow2 image"),
}


@pytest.mark.parametrize(("edits", "break_it", "expected"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(pve, edits, break_it, expected):
    break_it(pve)
    found = check(hypervisor(pve, edited(LINUX, edits)))
    assert any(re.search(expected, line) for line in found), found


def test_a_sound_cluster_and_our_own_leftover_give_no_finding(pve):
    pve.mappings["gpu"] = ["pve1", "pve1", "pve2", "pve2"]
    config = edited(TALOS, CSI | GPU | {"proxmox.vm.startupOrder": 1})
    plant(pve, config, "lab-work-1")
    pve.add_stranger(100, "mail", ipconfig0="ip=192.0.2.210/24,gw=192.0.2.11")
    assert check(hypervisor(pve, config)) == []


def test_an_offline_host_does_not_block_work_elsewhere(pve):
    steps = hypervisor(pve, LINUX)
    for node in steps.plan.nodes:
        plant(pve, LINUX, node.name)
    pve.hosts["pve2"].online = False
    assert check(steps, creating=[]) == [f"warning: the host pve2 is offline; {OFFLINE}"]


def test_an_mtu_that_the_vms_already_have_does_not_block(pve):
    steps = hypervisor(pve, edited(LINUX, {"network.mtu": 9000, "proxmox.hosts": ["pve1"]}))
    *old, new = steps.plan.nodes
    for node in old:
        plant(pve, edited(LINUX, {"proxmox.hosts": ["pve1"]}), node.name).config["net0"] += ",mtu=9000"
    assert check(steps, creating=[new]) == [], "a bridge may take its MTU from its port"
    pve.hosts["pve1"].mtus["vmbr0"] = 1500
    assert [line[:26] for line in check(steps, creating=[])] == ["warning: network.mtu: 9000"]
    assert [line[:17] for line in check(steps, creating=[new])] == ["network.mtu: 9000"]


def test_a_successor_is_checked_on_the_host_where_it_will_be_made(pve):
    before = edited(LINUX, {"proxmox.hosts": ["pve1"], "pools.work.count": 1})
    for name in ("lab-control-1", "lab-work-1"):
        plant(pve, before, name)
    moved = {"proxmox.hosts": ["pve1", "pve2"], "pools.work.hosts": ["pve2"], "pools.work.datastore": "tank"}
    steps = hypervisor(pve, edited(before, moved), rebuilding=hypervisor(pve, before).plan.workers)
    pve.hosts["pve2"].bridges = ()
    assert [line[:20] for line in check(steps, creating=[])] == ["pve2 has no storage ", "pve2 has no bridge v"]
    pve.hosts["pve2"].online = False
    assert check(steps, creating=[]) == [f"the host pve2 is offline; {OFFLINE}"]


def test_a_given_csi_token_is_tried(pve):
    def found(token, **run):
        job = hypervisor(pve, edited(LINUX, CSI | {"network.cni": "cilium"}), **run).job
        return check(Proxmox(job.model_copy(update={"credentials": Credentials(proxmox_token=TOKEN, csi_token=token)})))

    token = "csi@pve!csi=c51-5ec4e7"
    (refused,) = found(token)
    assert refused.startswith("csiToken: Proxmox does not accept csi@pve!csi; ") and "kubewright:csiToken" in refused
    assert found(token, established=True) == [f"warning: {refused}"] and "5ec4e7" not in refused
    pve.access.tokens["csi@pve!csi"] = {"value": "c51-5ec4e7", "privsep": 1}
    pve.access.roles["CSI"], pve.access.acl["/", "csi@pve", "CSI"] = set(privileges.CSI_DRIVER), 1
    vms, storage = found(token)
    assert vms.startswith("warning: csiToken: csi@pve!csi lacks VM.Audit, VM.Config.Disk on /vms; ")
    assert re.match("csiToken: csi@pve!csi lacks Datastore.Allocate, .* on /storage/local-zfs; ", storage)
    pve.access.tokens["csi@pve!csi"]["privsep"] = 0
    assert found(token) == []


def test_a_stranger_in_the_place_of_a_departing_node_blocks(pve):
    departing = hypervisor(pve, LINUX).plan.node("lab-work-2")
    pve.add_stranger(822, "database")
    steps = hypervisor(pve, edited(LINUX, {"pools.work.count": 1}), departing=(departing,))
    (found,) = check(steps, creating=[])
    assert found.startswith("lab-work-2: its VM has gone, and VM 822 (database, on pve1) has the id now")


def test_an_address_at_which_something_listens_blocks(lab, tmp_path, monkeypatch):
    with Pve(tmp_path, gateway=["192.0.2.21/24"]) as pve, socket.create_server(("192.0.2.21", 22)):
        monkeypatch.setenv("KUBEWRIGHT_PROXMOX_CA", str(pve.ca_file))
        found = check(hypervisor(pve, LINUX))
    assert found == ["lab-work-1: something already answers at 192.0.2.21; free it, or change pools.work.firstAddress"]


def test_200_nodes_take_no_more_calls_than_3(pve):
    calls = []
    for count in (2, 199):
        config = edited(LINUX, {"pools.work.count": count, "profiles.small.memory": "2Gi"})
        steps = hypervisor(pve, config)
        for existing in (False, True):
            for node in steps.plan.nodes if existing else ():
                pve.add_stranger(node.vm_id, node.name, node.host)
            pve.requests.clear()
            assert check(steps, creating=[] if existing else None) == []
            calls.append(len(pve.requests))
        pve.vms.clear()
    assert calls[:2] == calls[2:] and max(calls) < 20


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        (None, "there is no Proxmox API token; run `pulumi config set --secret kubewright:proxmoxToken`"),
        (SECRET, "is not of the form USER@REALM!NAME=SECRET"),
        (TOKEN + "0", "Proxmox does not accept the token kubewright@pve!pulumi; check that it exists"),
    ],
)
def test_a_bad_token_is_the_only_finding(pve, token, expected):
    (found,) = check(hypervisor(pve, LINUX, token))
    assert expected in found


def test_a_token_with_privilege_separation_is_told_so(pve):
    pve.access.tokens[TOKEN.partition("=")[0]]["privsep"] = 1
    assert "also to the token itself if it has privilege separation" in check(hypervisor(pve, LINUX))[0]


def test_the_certificate_is_verified(pve, monkeypatch):
    def found(**settings):
        edits = {f"proxmox.{key}": value for key, value in ({"endpoint": pve.endpoint} | settings).items()}
        return "\n".join(check(Proxmox(job_for(edited(LINUX, edits), TOKEN))))

    assert found() == ""
    assert "is not trusted (Hostname mismatch" in found(endpoint=pve.endpoint.replace("127.0.0.1", "localhost"))
    monkeypatch.delenv("KUBEWRIGHT_PROXMOX_CA")
    pve.requests.clear()
    assert re.fullmatch(r"the certificate of .* is not trusted .*; set proxmox.caFile .*", found())
    assert not pve.requests, "the token was sent"
    assert "proxmox.caFile: nowhere.pem cannot be read" in found(caFile="nowhere.pem")
    assert found(caFile=str(pve.ca_file)) == ""
    with monkeypatch.context() as other:
        other.setenv("PULUMI_HOME", str(pve.folder))  # whose plugins set-up has not seen
        assert "cannot be given proxmox.caFile; run `make setup`" in found(caFile=str(pve.ca_file))
        other.setenv("KUBEWRIGHT_PROXMOX_CA", str(pve.ca_file))
        assert found(caFile=str(pve.ca_file)) == ""
    assert found(insecure=True) == ""
    with pve.down():
        assert "does not answer (Connection refused); check proxmox.endpoint" in found(insecure=True)


def test_the_vms_of_a_lost_state_lead_to_adopt_and_to_nothing_else(pve):
    steps = hypervisor(pve, LINUX)
    for node in steps.plan.nodes:
        plant(pve, LINUX, node.name)
    authority = steps.job.identity.kubernetes.model_copy(update={"certificate": "a new one"})
    identity = steps.job.identity.model_copy(update={"kubernetes": authority})
    (found,) = check(Proxmox(steps.job.model_copy(update={"identity": identity})))
    assert re.match(r"lab-control-1, .*: made by Kubewright .* delete nothing and run `kubewright adopt", found)


@pytest.mark.parametrize("downloads", [True, False])
def test_doctor_names_a_missing_plugin(pve, monkeypatch, downloads):
    def found():
        settings = edited(LINUX, {"proxmox.endpoint": pve.endpoint}) | {"proxmoxToken": TOKEN}
        report = doctor.examine({f"kubewright:{key}": value for key, value in settings.items()}, "lab", History())
        return [(each.problem.split()[1], each.blocking) for each in report.findings if "not installed" in each.problem]

    monkeypatch.setattr(doctor, "_tools", lambda plan: {"pulumi": None})
    assert found() == []
    monkeypatch.setenv("PULUMI_HOME", str(pve.folder))
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", str(not downloads).lower())
    assert found() == [(name, not downloads) for name in ("command", "tls", "proxmoxve")]
