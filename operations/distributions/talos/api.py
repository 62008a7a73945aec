"""One node's Talos API."""

import json
from typing import Any, Literal

from kubewright.model.identity import Authority, Identity
from kubewright.operations.clients.certificates import issue_client
from kubewright.operations.clients.https import listens
from kubewright.operations.distributions.talos.bundle import encode, os_authority
from kubewright.operations.distributions.talos.talosctl import Failure, File, as_yaml, talosctl
from kubewright.operations.reporting.progress import NotYet

PORT = 50000
_QUICK = 10


def talosconfig(identity: Identity) -> File:
    return credentials(os_authority(identity))


def credentials(authority: Authority) -> File:
    certificate, key = issue_client(authority, "kubewright", ["os:admin"])
    context = {"ca": encode(authority.certificate), "crt": encode(certificate), "key": encode(key)}
    return File(as_yaml({"context": "step", "contexts": {"step": context}}), "--talosconfig=")


class Api:
    """Always at the node's own address: the VIP moves, and is absent until etcd runs."""

    def __init__(self, address: str, credentials: File) -> None:
        self.address = address
        self._credentials = credentials

    def listens(self) -> bool:
        return listens(self.address, PORT, timeout=2)

    def call(self, *arguments: str | File, timeout: float = 60) -> str:
        target = [f"--endpoints={self.address}", f"--nodes={self.address}"]
        return talosctl([*arguments, self._credentials, *target], timeout)

    def get(self, kind: str, *flags: str) -> dict[str, Any]:
        """The specs of one kind of resource, by id."""
        return {name: resource["spec"] for name, resource in self.resources(kind, *flags).items()}

    def resources(self, kind: str, *flags: str) -> dict[str, Any]:
        text = self.call("get", kind, "--output=json", *flags, timeout=_QUICK).strip()
        found = {}
        while text:
            resource, end = json.JSONDecoder().raw_decode(text)
            found[str(resource["metadata"]["id"])] = resource
            text = text[end:].lstrip()
        return found

    def status(self) -> dict[str, Any]:
        return dict(self.get("machinestatus").get("machine", {}))

    def version(self) -> str:
        tag: str = json.loads(self.call("version", "--json", timeout=_QUICK))["version"]["tag"]
        return tag.removeprefix("v")

    def boot_id(self) -> str:
        return self.call("read", "/proc/sys/kernel/random/boot_id", timeout=_QUICK).strip()

    def uptime(self) -> float:
        return float(self.call("read", "/proc/uptime", timeout=_QUICK).split()[0])

    def entries(self, folder: str) -> set[str]:
        """What a folder holds. One that cannot be read is a Failure, never empty."""
        rows = [line.split() for line in self.call("list", folder, timeout=_QUICK).splitlines()]
        names = {row[-1] for row in rows if row and row != ["NODE", "NAME"]}
        if "." not in names:
            raise Failure(f"{folder} cannot be listed")
        return names - {"."}

    def apply(self, config: str, mode: Literal["no-reboot", "staged"], *flags: str) -> None:
        """Never in talosctl's default mode, which reboots the node at once if it sees fit."""
        self.call("apply-config", File(config, "--file="), f"--mode={mode}", *flags)

    def needs_reboot_for(self, config: str) -> bool:
        """The node's own verdict, where it gives one. A config that it would refuse altogether is a Failure."""
        try:
            self.apply(config, "no-reboot", "--dry-run")
        except Failure as failure:
            if "immediate mode" not in str(failure):
                raise
            return True
        return False

    def upgrade(self, image: str, client: tuple[int, ...], timeout: float) -> None:
        """The answer comes after the pull, and from 1.13 after the installation. Only 1.12 checks etcd first."""
        # From 1.13 talosctl would drain, wait and uncordon, ahead of the steps' checks. Before, it lacks the flag.
        flags = ["--wait=false", *(["--drain=false"] if client >= (1, 13) else [])]
        try:
            self.call("upgrade", f"--image={image}", *flags, timeout=timeout)
        except Failure as failure:
            # A node that the hypervisor has just restarted may not be back in etcd yet.
            if "etcd" in str(failure) and "member count" not in str(failure):
                raise NotYet(str(failure)) from None
            raise

    def maintenance_macs(self) -> set[str] | None:
        """The node's MAC addresses if it has no config yet; only then does it answer a client with no certificate."""
        try:
            links = self.get("links", "--insecure")
        except Failure:
            return None
        return {link.get("hardwareAddr", "") for link in links.values()}

    def give_first_config(self, config: str) -> None:
        self.call("apply-config", File(config, "--file="), "--insecure")
