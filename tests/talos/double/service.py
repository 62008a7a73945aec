"""machine.MachineService, with the checks and messages of Talos's own. Keys are the messages' field numbers."""

import re
import time
from contextlib import contextmanager

from grpc import StatusCode

from tests.talos.double import firewall
from tests.talos.double.client import Failed, is_drained
from tests.talos.double.config import Config, numbers
from tests.talos.double.disk import write
from tests.talos.double.wire import Fields

MODES = ("reboot", "auto", "no-reboot", "staged", "try")
PATIENCE = 30  # Talos waits for its etcd member as long as the client does


class Refusal(Exception):
    def __init__(self, code, text):
        super().__init__(text)
        self.code = code


class MachineService:
    def __init__(self, machine):
        self.machine, self.disk = machine, machine.disk

    def Version(self, _):
        return {2: {1: f"v{self.machine.system['version']}", 5: "linux", 6: "amd64"}, 3: {1: "nocloud", 2: "cloud"}}

    def ApplyConfiguration(self, request):
        machine, new = self.machine, Config(request.text(1))
        mode, dry_run, old = MODES[request.number(4)], request.number(5), self.machine.config
        if not old and mode in ("no-reboot", "staged"):
            raise Refusal(
                StatusCode.UNIMPLEMENTED, f"apply configuration --mode='{mode}' is not supported in maintenance mode"
            )
        if problem := new.problem(machine.system["version"]):
            raise Refusal(StatusCode.INVALID_ARGUMENT, problem)
        # From 1.14 it takes any config at once, and goes on without the parts that it reads only at boot.
        reboot = bool(old) and machine.version < (1, 14) and old.needs_reboot_for(new)
        if reboot and mode in ("no-reboot", "try"):
            text = f"this config change can't be applied in immediate mode\ndiff:\n{old.diff(new)}"
            raise Refusal(StatusCode.INVALID_ARGUMENT, text)
        if dry_run:
            return {3: request.number(4), 4: f"Dry run summary:\nConfig diff:\n\n{old.diff(new) if old else ''}"}
        write(self.disk.config, new.text)
        if not old:
            machine.restart("configure")
        elif mode == "reboot" or (mode == "auto" and reboot):
            machine.restart("unplanned reboot")
        elif mode == "staged":
            machine.record("stage")
        else:
            machine.record("apply", drained=is_drained(self.disk), kubelet=new.machine["kubelet"]["image"])
            machine.config = new
            machine.provision_volumes(grow=False)
            firewall.enforce(machine)
        return {3: request.number(4)}

    def EtcdRecover(self, chunks):
        if not self.machine.mounted:
            raise Refusal(StatusCode.FAILED_PRECONDITION, "etcd service is not ready for recovery yet")
        (self.disk.ephemeral / "etcd.snapshot").write_bytes(b"".join(b"".join(chunk.all[2]) for chunk in chunks))
        return {}

    def Bootstrap(self, request):
        if not self.machine.mounted:
            raise Refusal(StatusCode.FAILED_PRECONDITION, "bootstrap is not available yet")
        if not self.machine.control_plane:
            raise Refusal(StatusCode.FAILED_PRECONDITION, "bootstrap can only be performed on a control plane node")
        if self.disk.fault("clock").exists():
            self.machine.record("bootstrap refused")
            raise Refusal(StatusCode.FAILED_PRECONDITION, "time is not in sync yet")
        # As in Talos, only this node's own data is looked at.
        if any(self.disk.etcd.iterdir()):
            raise Refusal(StatusCode.ALREADY_EXISTS, "etcd data directory is not empty")
        self.machine.record("bootstrap", recover=bool(request.number(1)))
        self.machine.control_plane.etcd.bootstrap(request.number(1), request.number(2))
        return {}

    @contextmanager
    def _etcd(self, doing, needs_leader=True):
        if not self.machine.config.is_control_plane:
            raise Refusal(StatusCode.UNIMPLEMENTED, f"{doing} is only available on control plane nodes")
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                if self.machine.control_plane:
                    status = self.machine.control_plane.etcd.status()
                    break
            except Failed:
                pass
            if time.monotonic() > deadline:
                raise Refusal(StatusCode.DEADLINE_EXCEEDED, "context deadline exceeded")
            time.sleep(0.5)
        if needs_leader and "leader" not in status:
            raise Refusal(StatusCode.UNKNOWN, "etcdserver: no leader")
        try:
            yield self.machine.control_plane.etcd
        except Failed as failure:
            raise Refusal(StatusCode.UNKNOWN, f"failed to {doing}: {failure}") from None

    def EtcdMemberList(self, _):
        def member(each):
            urls = {4: each["peerURLs"], 5: each.get("clientURLs", [])}
            return {2: int(each["ID"]), 3: each.get("name", ""), **urls, 6: each.get("isLearner", False)}

        with self._etcd("member list") as etcd:
            return {3: [member(each) for each in etcd.members()]}

    def EtcdStatus(self, _):
        with self._etcd("etcd status", needs_leader=False) as etcd:
            status = etcd.status()
        counts = {2: "dbSize", 3: "dbSizeInUse", 4: "leader", 5: "raftIndex", 6: "raftTerm", 9: "isLearner"}
        fields = {number: int(status.get(name, 0)) for number, name in counts.items()}
        versions = dict.fromkeys((1, 11), status["version"])
        return {2: fields | versions | {8: status.get("errors", []), 10: int(status["header"]["member_id"])}}

    def EtcdRemoveMemberByID(self, request):
        with self._etcd("remove member") as etcd:
            if not etcd.remove(request.number(1)):
                raise Refusal(StatusCode.NOT_FOUND, "etcdserver: member not found")
        return {}

    def EtcdForfeitLeadership(self, _):
        with self._etcd("forfeit leadership") as etcd:
            return {2: etcd.forfeit_leadership()}

    def EtcdSnapshot(self, _):
        with self._etcd("etcd snapshot", needs_leader=False) as etcd:
            return [{2: chunk} for chunk in etcd.snapshot()]

    def Reboot(self, _):
        self.machine.restart("reboot")
        return {2: "actor"}

    def Upgrade(self, request):
        machine, image = self.machine, request.text(1)
        found = re.fullmatch(r"[^/]+/nocloud-installer/([0-9a-f]{64}):v(\d+\.\d+\.\d+)", image)
        if not found or not (machine.shared / f"schematic-{found[1]}").exists():
            raise Refusal(StatusCode.UNKNOWN, f'error validating installer image "{image}": not found')
        if machine.control_plane and not request.number(4):
            try:
                machine.control_plane.etcd.validate_for_upgrade()
            except Failed as failure:
                raise Refusal(StatusCode.UNKNOWN, f"error validating etcd for upgrade: {failure}") from None

        def install():
            # The installer checks the versions only after the node has gone down.
            if abs(numbers(found[2])[1] - machine.version[1]) <= 2 and not self.disk.fault("rollback").exists():
                self.disk.save("system", {"schematic": found[1], "version": found[2]})

        machine.restart("upgrade", install, "upgrading", image=image, force=bool(request.number(4)))
        return {2: "Upgrade request received", 3: "actor"}

    def Reset(self, request):
        labels = [spec.text(1) for spec in map(Fields, request.all[3]) if spec.number(2)]
        if request.number(1) or not request.number(2) or not labels:
            raise Refusal(StatusCode.UNIMPLEMENTED, "the double can only wipe named partitions, at once, and reboot")
        for label in set(labels) - {"STATE", "META", *self.disk.load("partitions")}:
            raise Refusal(StatusCode.UNKNOWN, f'failed to get volume status with label "{label}"')
        plane = self.machine.control_plane
        details = {"in_etcd": plane.etcd.is_member(), "held_vip": bool(plane.vip.held)} if plane else {}
        self.machine.restart("reset", lambda: [self.disk.wipe(label) for label in labels], "resetting", **details)
        return {2: "actor"}

    def BlockDeviceWipe(self, request):
        devices, volumes = [each.text(1) for each in map(Fields, request.all[1])], self.disk.load("partitions")
        used = {home for home, _ in volumes.values()}
        for device in devices:
            if device not in self.disk.load("hardware")["disks"] and device.removesuffix("1") not in used:
                raise Refusal(StatusCode.NOT_FOUND, f'blockdevice "{device}" not found')
            if self.machine.config and device[:3] in used:
                raise Refusal(StatusCode.FAILED_PRECONDITION, f'blockdevice "{device}" is in use by volume')
        self.machine.record("wipe", devices=devices)
        self.disk.save("partitions", {label: each for label, each in volumes.items() if each[0] not in devices})
        return {}

    def ServiceRestart(self, request):
        if request.text(1) != "kubelet":
            raise Refusal(StatusCode.UNKNOWN, f'service "{request.text(1)}" doesn\'t support restart operation via API')
        self.machine.record("restart kubelet")
        self.machine.kubelet.restart()
        return {2: 'Service "kubelet" restarted'}

    def List(self, request):
        root = request.text(1)
        folder = self.disk.ephemeral / root.removeprefix("/var/")
        if not self.machine.mounted or not folder.is_dir():
            raise Refusal(StatusCode.UNKNOWN, f"lstat {root}: no such file or directory")
        return [{2: root, 6: 1, 9: "."}, *({2: f"{root}/{each.name}", 9: each.name} for each in folder.iterdir())]

    def Read(self, request):
        files = {
            "/proc/sys/kernel/random/boot_id": self.machine.boot_id,
            "/proc/uptime": f"{time.monotonic() - self.machine.booted:.2f} 0.00",
        }
        if request.text(1) not in files:
            raise Refusal(StatusCode.UNKNOWN, f"stat {request.text(1)}: no such file or directory")
        return [{2: f"{files[request.text(1)]}\n"}]

    def Logs(self, request):
        return [{2: f"{line}\n"} for line in self.machine.logs[request.text(2)][-request.number(5) :]]
