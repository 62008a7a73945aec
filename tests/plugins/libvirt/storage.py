"""Volumes and cloud-init disks."""

import shutil
import tempfile
import threading
import uuid
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from tests.plugins.libvirt.base import Bridged, add, attribute, describe, run, submit, virsh
from tests.plugins.serve import Call, Failure, Properties

_pools = threading.Lock()  # a refresh fails while a volume is being made


def find(call: Call, key: str) -> Element | None:
    return describe(call, "vol-dumpxml", key, missing="Storage volume not found")


def _definition(name: str, capacity: int, kind: str) -> Element:
    volume = Element("volume")
    add(volume, "name", name)
    add(volume, "capacity", capacity, unit="bytes")
    target = add(volume, "target")
    add(target, "format", type=kind)
    add(add(target, "permissions"), "mode", "644")
    return volume


def _delete(call: Call, key: str) -> None:
    with _pools:
        if find(call, key) is not None:
            virsh(call, "vol-delete", key)


class Volume(Bridged):
    inputs = replaces = frozenset({"name", "pool", "size", "format", "baseVolumeName"})
    computed = frozenset({"size", "format"})

    def create(self, call: Call) -> tuple[str, Properties]:
        name, pool, size = call.news["name"], call.news["pool"], call.news["size"]
        volume = _definition(name, size, call.news.get("format", "qcow2"))
        with _pools:
            virsh(call, "pool-refresh", pool)
            if base_name := call.news.get("baseVolumeName"):
                base = fromstring(virsh(call, "vol-dumpxml", base_name, "--pool", pool))
                if size < int(base.findtext("capacity", "0")):
                    raise Failure("when 'size' is specified, it shouldn't be smaller than the backing store")
                backing = add(volume, "backingStore")
                add(backing, "path", base.findtext("target/path"))
                add(backing, "format", type=attribute(base, "target/format", "type"))
            try:
                submit(call, "vol-create", volume, pool)
            except Failure as failure:
                if "exists already" not in str(failure):  # the provider adopts it, whatever it holds
                    raise
        return self.created(call, virsh(call, "vol-key", name, "--pool", pool))

    def observe(self, call: Call, key: str) -> Properties | None:
        if (volume := find(call, key)) is None:
            return None
        return {"size": int(volume.findtext("capacity", "0")), "format": attribute(volume, "target/format", "type")}

    def delete(self, call: Call) -> None:
        _delete(call, call.id)


class CloudInitDisk(Bridged):
    inputs = replaces = frozenset({"name", "pool", "userData", "metaData", "networkConfig"})

    def create(self, call: Call) -> tuple[str, Properties]:
        name, pool = call.news["name"], call.news["pool"]
        files = {"user-data": "userData", "meta-data": "metaData", "network-config": "networkConfig"}
        folder = tempfile.mkdtemp(prefix="cloudinit")  # it stays if mkisofs fails or the pool cannot be read
        with _pools:
            for file, key in files.items():
                Path(folder, file).write_text(call.news.get(key, ""))
            iso = Path(folder, name)
            sources = (str(Path(folder, file)) for file in files)
            run("mkisofs", "-output", str(iso), "-volid", "cidata", "-joliet", "-rock", *sources)
            virsh(call, "pool-refresh", pool)
            try:
                submit(call, "vol-create", _definition(name, iso.stat().st_size, "raw"), pool)
                virsh(call, "vol-upload", name, str(iso), "--pool", pool)
            finally:
                shutil.rmtree(folder)
        return self.created(call, f"{virsh(call, 'vol-key', name, '--pool', pool)};{uuid.uuid4()}")

    def observe(self, call: Call, key: str) -> Properties | None:
        return None if find(call, key.split(";")[0]) is None else {}

    def delete(self, call: Call) -> None:
        _delete(call, call.id.split(";")[0])
