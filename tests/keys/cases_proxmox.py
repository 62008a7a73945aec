"""An edit for each of Proxmox's keys that cases.py lacks."""

from tests.keys.walk import Case

_VM = {"pool": Case("k8s"), "disk.cache": Case("writeback"), "disk.backup": Case(False)}
_OWN = {
    "cpuType": Case("host"),
    "machine": Case("pc"),
    "bios": Case("ovmf"),
    "tags": Case(["a"]),
    "startupOrder": Case(3),
}
# The endpoint and the only control plane stay clear of the host that goes.
_APART = {"proxmox.endpoint": "https://pve.example.org:8006", "pools.control.hosts": ["pve2"]}

CASES = {
    **{f"proxmox.vm.{key}": case for key, case in _VM.items()},
    **{f"vm.{key}": case for key, case in (_VM | _OWN).items()},
    "proxmox.maintenance": Case(["pve1"], _APART),
    "proxmox.lostHosts": Case(["pve1"], _APART),
}
