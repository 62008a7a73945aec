"""The back end under Pulumi's engine, with the stand-in plugin or with bpg's provider."""

import base64
import json

import pytest
import yaml

from kubewright.model.identity import public_line
from kubewright.operations.machines.proxmox import privileges
from tests.proxmox.bench import IDENTITY, LINUX, TALOS, URL, apply, edited, hypervisor, project_on
from tests.proxmox.double import SECRET, TOKEN, Pve
from tests.proxmox.double.state import options

CSI = {"addons.csi": {"storageClasses": {"fast": {"storage": "local-zfs"}}}}


def events(pve, since=0):
    return [(event.name, event.what) for event in pve.timeline[since:]]


def writes(pve, since=0):
    return [(request.method, request.path) for request in pve.requests[since:] if request.method != "GET"]


def test_linux_machines_from_first_up_to_destroy_with_the_least_privileges(lab, tmp_path):
    config = edited(LINUX, {"pools.work.disks": {"data": {"size": "100Gi", "mount": "/data"}}, "network.mtu": 1400})
    with Pve(tmp_path / "pve", version="8.4.2") as pve:
        pve.grant(
            {
                "/vms": privileges.VMS.privileges,
                "/storage/local-zfs": privileges.DISKS.privileges,
                "/storage/local": privileges.IMAGES.privileges,
                "/sdn/zones/localnetwork/vmbr0": privileges.BRIDGE.privileges,
                "/nodes": privileges.DOWNLOAD.privileges,
            }
        )
        project = project_on(pve, tmp_path / "project", config)
        project.up()
        images, node = pve.volumes("import"), hypervisor(pve, config).plan.node("lab-work-1")
        assert sorted(pve.downloads) == [("pve1", URL), ("pve2", URL)]
        assert len(images) == 2, "an uploaded seed was left on the storage"

        (boot,) = pve.vm(node.name).guest.boots
        assert boot.disks == {"virtio0": (None, 40), "virtio1": ("data", 100), "virtio15": ("cidata", 1)}
        assert (boot.addresses, boot.gateways, boot.mac) == (["192.0.2.21/24"], ["192.0.2.1"], node.mac.lower())
        assert "mtu=1400" in boot.config["net0"] and "mtu" not in boot.cidata["network-config"]
        assert boot.config["serial0"] == "socket"
        assert [options(value)["file"] for value in boot.config.values() if "media=cdrom" in str(value)] == ["none"]
        keys = yaml.safe_load(boot.cidata["user-data"])["ssh_keys"]
        assert keys["ed25519_public"] == public_line(IDENTITY.host_key(node))
        assert project.outputs()["incarnations"][node.name] == boot.uuid
        state = project.pulumi("stack", "export", "--show-secrets").stdout
        assert SECRET not in state and "PRIVATE KEY" not in state
        assert str(tmp_path) not in json.dumps(json.loads(state)["deployment"]["resources"])
        assert not any(hypervisor(pve, config).pending(node) for node in hypervisor(pve, config).plan.nodes)
        project.config["cluster"] |= {"cloudInit": {"timezone": "UTC"}, "image": {"url": f"{URL}?newer"}}
        with pve.down():
            project.assert_no_changes()
        project.config = edited(project.config, {"cluster.image": config["cluster"]["image"]})

        pve.attach_csi_disk(node.name)
        project.destroy()
        assert not pve.vms and pve.volumes("import") == images
        assert [volume.rpartition("-")[0] for volume in pve.volumes("images")] == [f"{node.host}/local-zfs:vm-9999-pvc"]
        assert "shutdown" not in {what for _, what in events(pve)}

        apply(project)
        assert len(pve.vms) == 3 and len(pve.downloads) == 2
        assert project.outputs()["incarnations"][node.name] != boot.uuid


def test_only_a_new_mark_makes_the_provider_touch_a_vm(pve, tmp_path):
    project = project_on(pve, tmp_path / "project", edited(TALOS, {"pools.work.disks": {"data": {"size": "10Gi"}}}))
    apply(project)
    before, mark = project.outputs()["incarnations"], (len(pve.timeline), len(pve.requests))

    # Every edit short of a rebuild, and all that people and the CSI driver do to a VM.
    edits = {
        "profiles.small": {"cpu": 4, "memory": "6Gi", "disk": "50Gi"},
        "pools.work.disks.data.size": "20Gi",
        "proxmox.vm": {"cpuType": "host", "tags": ["B", "a"], "startupOrder": 2},
        "network.dns": ["192.0.2.53"],
        "network.domain": "example.org",
        "network.mtu": 1400,
        "cluster.talos": {"version": "1.12.7", "extensions": ["qemu-guest-agent"]},
    }
    project.config = edited(project.config, edits)
    slot = pve.attach_csi_disk("lab-work-1")
    pve.edit("lab-work-2", description="Do not reboot on Fridays", tags="mine", net1="virtio,bridge=vmbr1")
    by_hand = "".join(f",{key}=eA==" for key in ("serial", "sku", "product", "manufacturer"))
    pve.edit("lab-work-2", smbios1=pve.vm("lab-work-2").config["smbios1"] + by_hand)
    pve.migrate("lab-control-1", "pve3")
    project.assert_no_changes()
    assert len(pve.requests) == mark[1], "a plain preview called the API"
    steps = hypervisor(pve, project.config)
    for node in steps.plan.nodes:
        steps.update(node)
    mark = len(pve.timeline), len(pve.requests)
    project.assert_no_changes(refresh=True)
    assert not writes(pve, mark[1])

    # The one update that the provider does, to a VM whose disks differ from what it was told.
    pve.power_off("lab-work-1")
    apply(project, "--refresh")
    assert events(pve, mark[0]) == [("lab-work-1", "stop"), ("lab-work-1", "start")]
    assert slot in pve.vm("lab-work-1").config and project.outputs()["incarnations"] == before
    assert pve.vm("lab-work-2").config["description"] == "Do not reboot on Fridays"

    # A replacement is made from today's values, although they are ignored.
    since = len(pve.timeline)
    project.set("pools.work.nodes", {"lab-work-1": {"generation": 2}})
    apply(project)
    assert events(pve, since) == [("lab-work-1", what) for what in ("stop", "destroy", "create", "start")]
    (boot,) = pve.vm("lab-work-1").guest.boots
    assert (boot.cpu, boot.memory_mib, boot.dns, boot.disks["virtio0"]) == (4, 6144, ["192.0.2.53"], (None, 50))
    assert "v1.12.7" in boot.image_url and options(boot.config["agent"])["enabled"] == "1"
    after = project.outputs()["incarnations"]
    assert [name for name in before if before[name] != after[name]] == ["lab-work-1"]
    assert not [request.path for request in pve.requests if "/agent" in request.path]
    # The released plugin adds `speed` to every disk in each preview, which neither plugin here does.
    resources = json.loads(project.pulumi("stack", "export").stdout)["deployment"]["resources"]
    assert ["disks" in each["ignoreChanges"] for each in resources if "disks" in each.get("inputs", {})] == [True] * 3
    project.assert_no_changes(refresh=True)


@pytest.mark.slow
def test_every_field_that_needs_a_new_vm_gives_one_old_one_first(pve, tmp_path):
    pve.mappings["gpu"], pve.hosts["pve1"].mtus["vmbr1"] = ["pve1"], 9000
    changes = {
        "vm": {"firstVmId": 950},
        "host": {"hosts": ["pve2"]},
        "store": {"datastore": "ceph"},
        "gpu": {"devices": [{"mapping": "gpu"}]},
        "card": {"nics": [{"bridge": "vmbr1", "vlan": 7, "mtu": 9000}]},
        "same": {},
    }
    pools = {
        name: {"role": "worker", "count": 1, "profile": "small", "firstAddress": f"192.0.2.{number}", "hosts": ["pve1"]}
        for number, name in enumerate(changes, 30)
    }
    network = {"network.subnet6": "2001:db8::/64", "network.gateway6": "2001:db8::1", "network.vlan": 30}
    config = edited(TALOS, {"pools": pools | {"control": LINUX["pools"]["control"]}, "proxmox.vm.bios": "ovmf"})
    project = project_on(pve, tmp_path / "project", edited(config, network))
    pve.delays["qmcreate"] = 0.3
    apply(project)
    assert pve.most_creates == 2

    since, pve.delays = len(pve.timeline), {}
    for name, change in changes.items():
        project.config["pools"][name] |= change
    apply(project)
    for name in changes:
        own = [what for node, what in events(pve, since) if node == f"lab-{name}-1"]
        assert own == (["stop", "destroy", "create", "start"] if changes[name] else [])
    assert (pve.vm("lab-vm-1").id, pve.vm("lab-host-1").host) == (950, "pve2")
    assert pve.vm("lab-store-1").config["efidisk0"].startswith("ceph:")
    assert options(pve.vm("lab-gpu-1").config["hostpci0"]).items() >= {"mapping": "gpu", "pcie": "1"}.items()
    cards = [options(pve.vm("lab-card-1").config[key]) for key in ("net0", "net1")]
    assert [(card["bridge"], card["tag"], card.get("mtu")) for card in cards] == [
        ("vmbr0", "30", None),
        ("vmbr1", "7", "9000"),
    ]
    assert pve.vm("lab-same-1").guest.boots[0].gateways == ["192.0.2.1", "2001:db8::1"]
    project.assert_no_changes(refresh=True)


def test_a_strangers_vm_is_neither_adopted_nor_deleted(pve, tmp_path):
    project = project_on(pve, tmp_path / "project", edited(TALOS, {"pools.work.count": 1}))
    stranger = pve.add_stranger(821, "lab-work-1", running=False)
    untouched = dict(stranger.config)
    assert "taken by VM 821 (lab-work-1, on pve1)" in apply(project, check=False).stdout
    project.set("pools.work.firstVmId", 831)
    apply(project)

    # Our VM is deleted by hand, and its id given to another.
    pve.vms[831].config["name"] = "doomed"
    pve.delete("doomed")
    usurper = pve.add_stranger(831, "database", host=hypervisor(pve, project.config).plan.workers[0].host)
    for refused in (project.destroy(check=False), apply(project, "--refresh", check=False)):
        assert refused.returncode and "pveum acl modify /vms/831 --users kubewright@pve" in refused.stdout
    pve.access.roles["NoAccess"] = set()
    pve.access.acl["/vms/831", "kubewright@pve", "NoAccess"] = 1
    project.destroy("--refresh")
    assert pve.vms == {821: stranger, 831: usurper}
    assert (stranger.config, stranger.running, usurper.running) == (untouched, False, True)
    assert not [path for _, path in writes(pve) if "/821" in path]


@pytest.mark.slow
def test_the_up_after_a_failed_create_finishes_and_leaves_no_host_key(pve, tmp_path):
    project = project_on(pve, tmp_path / "project", edited(LINUX, {"pools.work.count": 0}))
    pve.failing["qmcreate"] = "can't lock file '/var/lock/pve-manager/pve-storage-local-zfs' - got timeout"
    assert "got timeout" in apply(project, check=False).stdout

    pve.failing, pve.hosts["pve1"].too_new = {}, ("x86-64-v2-AES",)
    assert "QEMU exited" in apply(project, check=False).stdout
    project.set("proxmox.vm.cpuType", "host")
    apply(project)
    assert not [volume for volume in pve.volumes() if "seed" in volume]
    (boot,) = pve.vm("lab-control-1").guest.boots
    assert project.outputs()["incarnations"] == {"lab-control-1": boot.uuid} and "ssh_keys" in boot.cidata["user-data"]
    project.assert_no_changes()


@pytest.mark.slow
def test_the_csi_driver_gets_a_token_of_its_own_also_after_the_state_is_lost(pve, tmp_path):
    config = edited(TALOS, CSI | {"pools.work.count": 0})
    lost = project_on(pve, tmp_path / "lost", config)
    apply(lost)
    project = project_on(pve, tmp_path / "project", config)
    del project.env["PROXMOX_VE_API_TOKEN"]
    project.set_secret("proxmoxToken", TOKEN)
    apply(project)
    assert events(pve) == [("lab-control-1", "create"), ("lab-control-1", "start")], "adopting disturbed the VM"
    assert project.outputs()["incarnations"] == lost.outputs()["incarnations"]

    token_id, _, secret = project.outputs()["csiToken"].partition("=")
    user = token_id.partition("!")[0]
    assert pve.access.tokens[token_id].items() >= {"value": secret, "privsep": 0}.items()
    assert sorted(pve.access.privileges(user, "/vms/811")) == list(privileges.CSI_DRIVER)
    for text in (project.state_text(), project.log):
        assert not any(one in text or base64.b64encode(one.encode()).decode() in text for one in (secret, SECRET))
    project.assert_no_changes(refresh=True)
    project.destroy()
    assert list(pve.access.users) == ["kubewright@pve"] and list(pve.access.roles) == ["on /"]
