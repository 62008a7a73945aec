"""The keys of libvirt's lost hosts."""

from tests.keys.walk import Case

CASES = {"libvirt.lostHosts": Case(["pve2"])}
