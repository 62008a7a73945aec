"""Domains."""

from string import ascii_lowercase
from typing import ClassVar
from xml.etree.ElementTree import Element

from tests.plugins.libvirt import storage
from tests.plugins.libvirt.base import Bridged, add, attribute, describe, submit, virsh
from tests.plugins.serve import Call, Failure, Properties


def _devices(call: Call, devices: Element) -> None:
    for letter, given in zip(ascii_lowercase, call.news.get("disks", []), strict=False):
        if (volume := storage.find(call, given["volumeId"])) is None:
            raise Failure(f"can't retrieve volume {given['volumeId']}")
        disk = add(devices, "disk", type="volume", device="disk")
        add(disk, "driver", name="qemu", type=attribute(volume, "target/format", "type"))
        add(disk, "source", pool=virsh(call, "vol-pool", given["volumeId"]), volume=volume.findtext("name", ""))
        add(disk, "target", dev=f"vd{letter}", bus="virtio")
    for given in call.news.get("networkInterfaces", []):
        kind, name = ("network", given["networkName"]) if "networkName" in given else ("bridge", given["bridge"])
        card = add(devices, "interface", type=kind)
        add(card, "mac", address=given["mac"].upper())
        add(card, "source", **{kind: name})
        add(card, "model", type="virtio")
    add(add(devices, "channel", type="unix"), "target", type="virtio", name="org.qemu.guest_agent.0")
    add(devices, "graphics", type="spice", autoport="yes")
    add(add(devices, "rng", model="virtio"), "backend", "/dev/urandom", model="random")


def _definition(call: Call) -> Element:
    news = call.news
    domain = Element("domain", type=news.get("type", "kvm"))
    add(domain, "name", news["name"])
    add(domain, "description", news.get("description", ""))
    add(domain, "memory", news.get("memory", 512), unit="MiB")
    add(domain, "vcpu", news.get("vcpu", 1))
    add(add(domain, "os"), "type", "hvm", arch="x86_64", machine=news.get("machine", "pc"))
    features = add(domain, "features")
    for feature in ("pae", "acpi", "apic"):
        add(features, feature)
    add(domain, "cpu")
    _devices(call, add(domain, "devices"))
    return domain


class Domain(Bridged):
    replaces = frozenset({"name", "description", "type", "vcpu", "memory", "disks", "xml"})
    inputs = replaces | {"machine", "networkInterfaces", "autostart", "running"}
    computed = frozenset({"machine", "autostart"})
    blocks: ClassVar = {
        "disks": frozenset({"volumeId"}),
        "networkInterfaces": frozenset({"mac", "networkName", "bridge"}),
        "xml": frozenset({"xslt"}),
    }

    def check(self, call: Call) -> Properties:
        if call.news.get("running") is False:
            raise Failure("the libvirt stand-in does not model running=False")
        return {"running": True} | super().check(call)

    def create(self, call: Call) -> tuple[str, Properties]:
        """A domain that does not start stays defined, outside the state, and blocks the next try."""
        name = call.news["name"]
        submit(call, "define", _definition(call))
        if call.news.get("autostart"):
            virsh(call, "autostart", name)
        virsh(call, "start", name)
        return self.created(call, virsh(call, "domuuid", name))

    def observe(self, call: Call, key: str) -> Properties | None:
        if (domain := describe(call, "dumpxml", key, missing="failed to get domain")) is None:
            return None
        disks = []
        for source in domain.iterfind("devices/disk/source"):
            where = (
                [source.get("file", "")]
                if "file" in source.attrib
                else [source.attrib["volume"], source.attrib["pool"]]
            )
            disks.append({"volumeId": virsh(call, "vol-key", *where)})  # fails if the volume is gone
        return {
            "description": domain.findtext("description", ""),
            "vcpu": int(domain.findtext("vcpu", "0")),
            "memory": int(domain.findtext("memory", "0")) // 1024,
            "disks": disks,
            "running": virsh(call, "domstate", key) == "running",
            "autostart": key in virsh(call, "list", "--all", "--autostart", "--uuid"),
        }

    def update(self, call: Call) -> Properties:
        """Any update starts a stopped domain. A new machine type or network card is recorded, and not applied."""
        if virsh(call, "domstate", call.id) != "running":
            virsh(call, "start", call.id)
        virsh(call, "autostart", call.id, *([] if call.news.get("autostart") else ["--disable"]))
        return call.state | call.news

    def delete(self, call: Call) -> None:
        """Pulls the plug, and fails if the domain is gone."""
        if virsh(call, "domstate", call.id) in ("running", "paused"):
            virsh(call, "destroy", call.id)
        virsh(call, "undefine", call.id, "--nvram", "--managed-save", "--snapshots-metadata")
