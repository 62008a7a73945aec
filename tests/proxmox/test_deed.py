"""The check before a VM's deletion, by itself and under Pulumi's engine."""

import base64
import json

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.inspection.deed import verify
from kubewright.operations.machines.proxmox.deed import Deed
from tests.proxmox.bench import IDENTITY, TALOS, apply, edited, hypervisor, plant, project_on
from tests.proxmox.double import SECRET, TOKEN, USER
from tests.proxmox.double.state import options

WORKER = "lab-work-1"
STALE = f"{USER}!old=0-0"


@pytest.fixture(autouse=True)
def _no_stack_around(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PROXMOX_VE_API_TOKEN", raising=False)


def deed(pve, token=TOKEN):
    """As the first release stored it."""
    stored = {
        "proxmox": {"endpoint": pve.endpoint, "ca_file": str(pve.ca_file)},
        "credentials": {"proxmox_token": token},
        "vm_id": 821,
        "mark": IDENTITY.mark(hypervisor(pve, TALOS).plan.node(WORKER)),
    }
    return Deed.model_validate_json(json.dumps(stored))


def test_our_own_vm_and_a_free_id_pass(pve):
    verify(deed(pve))
    plant(pve, TALOS, WORKER)
    verify(deed(pve))
    assert {request.method for request in pve.requests} == {"GET"}


def test_no_answer_is_a_refusal(pve):
    vm = plant(pve, TALOS, WORKER)

    def refused(token, reason):
        with pytest.raises(
            KubewrightError, match=f"(?s)VM 821 is still.*{reason}.*KUBEWRIGHT_UNCHECKED_VMS=821"
        ) as info:
            verify(deed(pve, token))
        assert SECRET not in str(info.value)

    refused(STALE, f"does not accept the token {USER}!old.*PROXMOX_VE_API_TOKEN")
    refused(None, "there is no Proxmox API token")
    with pve.down():
        refused(TOKEN, "does not answer")
    pve.hosts[vm.host].online = False
    refused(TOKEN, "bring that host back online")
    pve.revoke("VM.Audit")
    refused(TOKEN, "lacks VM.Audit")


@pytest.mark.parametrize("stored", ["deleted", "stripped of its rights"])
def test_the_current_token_answers_for_a_stored_one(pve, monkeypatch, stored):
    if stored != "deleted":
        pve.access.tokens[f"{USER}!old"] = {"value": "0-0", "privsep": 1}
    monkeypatch.setenv("PROXMOX_VE_API_TOKEN", TOKEN)
    plant(pve, TALOS, WORKER)
    verify(deed(pve, STALE))
    pve.delete(WORKER)
    pve.add_stranger(821, "database")
    with pytest.raises(KubewrightError, match=r"VM 821 \(database, on pve1\) has the id now"):
        verify(deed(pve, STALE))


@pytest.mark.parametrize("other", [{"node": "lab-work-2"}, {"birth": "0123abcd"}, {"cluster_id": "0123456789ab"}])
def test_the_whole_mark_counts(pve, other):
    vm = plant(pve, TALOS, WORKER)
    mark = base64.b64encode(str(deed(pve).mark._replace(**other)).encode()).decode()
    vm.config["smbios1"] = vm.config["smbios1"].replace(options(vm.config["smbios1"])["family"], mark)
    with pytest.raises(KubewrightError, match="has the id now"):
        verify(deed(pve))


def test_the_override_covers_only_the_ids_that_it_names(pve, monkeypatch):
    monkeypatch.setenv("KUBEWRIGHT_UNCHECKED_VMS", "82,8210")
    with pytest.raises(KubewrightError):
        verify(deed(pve, STALE))
    monkeypatch.setenv("KUBEWRIGHT_UNCHECKED_VMS", "811,821")
    verify(deed(pve, STALE))


@pytest.mark.slow
def test_a_replaced_token_and_protection_under_the_engine(pve, tmp_path):
    project = project_on(pve, tmp_path / "project", edited(TALOS, {"pools.work.count": 1}))
    del project.env["PROXMOX_VE_API_TOKEN"]
    pve.access.tokens[f"{USER}!old"] = {"value": "0-0", "privsep": 0}
    project.set_secret("proxmoxToken", STALE)
    apply(project)

    del pve.access.tokens[f"{USER}!old"]
    project.set_secret("proxmoxToken", TOKEN)
    pve.edit(WORKER, protection=1)
    assert "qm set 821 --protection 0" in project.destroy("--run-program", check=False).stdout
    assert pve.vm(WORKER).running, "the provider stops a VM before it finds that it cannot delete it"
    pve.edit(WORKER, protection=0)
    project.destroy("--run-program")
    assert not pve.vms and SECRET not in project.log


@pytest.mark.slow
def test_a_vm_that_has_gone_can_come_back_with_another_mark(pve, tmp_path):
    """Its old deed is deleted only after the new VM is made."""
    project = project_on(pve, tmp_path / "project", edited(TALOS, {"pools.work.count": 1}))
    apply(project)
    pve.delete(WORKER)
    project.set("pools.work.nodes", {WORKER: {"generation": 2}})
    apply(project, "--refresh")
    assert pve.vm(WORKER).running
    project.assert_no_changes(refresh=True)
