"""machine.MachineService, with the checks and messages of Talos's own. Keys are the messages' field numbers."""

import re

from grpc import StatusCode

from tests.talos.double.client import Failed, is_drained
from tests.talos.double.config import Config
from tests.talos.double.disk import write
from tests.talos.double.wire import Fields

MODES = ("reboot", "auto", "no-reboot", "staged", "try")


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
        reboot = bool(old) and old.needs_reboot_for(new)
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
            if not self.disk.fault("rollback").exists():
                self.disk.save("system", {"schematic": found[1], "version": found[2]})

        machine.restart("upgrade", install, "upgrading", image=image, force=bool(request.number(4)))
        return {2: "Upgrade request received", 3: "actor"}

    def Reset(self, request):
        labels = [spec.text(1) for spec in map(Fields, request.all[3]) if spec.number(2)]
        if request.number(1) or not request.number(2) or not labels:
            raise Refusal(StatusCode.UNIMPLEMENTED, "the double can only wipe named partitions, at once, and reboot")
        plane = self.machine.control_plane
        details = {"in_etcd": plane.etcd.is_member(), "held_vip": bool(plane.vip.held)} if plane else {}
        self.machine.restart("reset", lambda: [self.disk.wipe(label) for label in labels], "resetting", **details)
        return {2: "actor"}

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
        if request.text(1) != "/proc/sys/kernel/random/boot_id":
            raise Refusal(StatusCode.UNKNOWN, f"stat {request.text(1)}: no such file or directory")
        return [{2: f"{self.machine.boot_id}\n"}]

    def Logs(self, request):
        return [{2: f"{line}\n"} for line in self.machine.logs[request.text(2)][-request.number(5) :]]
