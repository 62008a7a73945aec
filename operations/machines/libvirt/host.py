"""One libvirt host, through virsh, because libvirt-python has no wheels and would need a compiler."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from kubewright.model.errors import FixableError, KubewrightError
from kubewright.model.plan import Plan
from kubewright.operations.clients import process
from kubewright.operations.reporting.progress import NotYet


class VirshError(KubewrightError):
    """libvirt was reached, and refused."""


class Busy(VirshError, NotYet):
    """A volume of the pool is being made."""


@contextmanager
def aiming_at(goal: Callable[[], bool]) -> Iterator[None]:
    """Someone else may be doing the same, so a refusal counts only if its goal is not met."""
    try:
        yield
    except VirshError:
        if not goal():
            raise


class Host:
    def __init__(self, name: str, uri: str) -> None:
        self.name, self.uri = name, uri

    @property
    def is_remote(self) -> bool:
        return urlsplit(self.uri).hostname not in (None, "localhost", "127.0.0.1", "::1")

    def virsh(self, *words: str, stdin: str = "", timeout: float = 120, pass_fds: Sequence[int] = ()) -> str:
        uri = self.uri
        if urlsplit(uri).scheme.endswith("+ssh"):
            uri += ("&" if "?" in uri else "?") + "no_tty=1"  # a prompt would hang the step
        command = ["virsh", "--quiet", "--connect", uri, *words]
        done = process.run(command, stdin.encode(), timeout, os.environ | {"LC_ALL": "C"}, pass_fds)
        if not done.returncode:
            return done.stdout.decode(errors="replace").strip()
        lines = done.stderr.decode(errors="replace").splitlines()
        reason = ": ".join(line.removeprefix("error: ").strip() for line in lines if line.strip())
        if "failed to connect to the hypervisor" in reason:
            fix = f"make `virsh -c '{self.uri}' list` work without a prompt"
            raise FixableError(f"libvirt.hosts.{self.name}: {reason}", fix)
        raise (Busy if "asynchronous jobs" in reason else VirshError)(f"libvirt host {self.name}: {words[0]}: {reason}")

    def xml(self, *words: str) -> Element:
        return ElementTree.fromstring(self.virsh(*words))

    def submit(self, verb: str, document: Element, *words: str) -> None:
        self.virsh(verb, "--file", "/dev/stdin", *words, stdin=ElementTree.tostring(document, encoding="unicode"))

    def names(self, verb: str, *flags: str) -> list[str]:
        return [line.strip() for line in self.virsh(verb, "--name", *flags).splitlines() if line.strip()]

    def _each(self, list_verb: str, dump_verb: str) -> list[Element]:
        uuids = self.virsh(list_verb, "--all", "--uuid").split()
        # One connection for all. The last command sets the exit code, so one that another stack deletes is skipped.
        script = "".join(f"{dump_verb} {uuid}; " for uuid in uuids) + "echo"
        return list(ElementTree.fromstring(f"<all>{self.virsh(script) if uuids else ''}</all>"))

    def domains(self) -> list[Element]:
        return self._each("list", "dumpxml")

    def networks(self) -> list[Element]:
        return self._each("net-list", "net-dumpxml")

    def domain(self, name: str) -> Element | None:
        """The domain as it runs now, or as it would start."""
        return self.xml("dumpxml", "--domain", name) if name in self.names("list", "--all") else None

    def state(self, domain: str) -> str:
        return self.virsh("domstate", "--domain", domain)

    def read_volume(self, pool: str, name: str, offset: int, length: int) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "part")
            where = ("--offset", str(offset), "--length", str(length))
            self.virsh("vol-download", "--pool", pool, "--vol", name, "--file", str(file), *where)
            return file.read_bytes()

    @cached_property
    def capabilities(self) -> Element:
        return self.xml("capabilities")

    @property
    def domain_types(self) -> set[str]:
        found = self.capabilities.findall("guest[os_type='hvm']/arch[@name='x86_64']/domain")
        return {domain.get("type", "") for domain in found}

    @cached_property
    def has_kvm(self) -> bool:
        """libvirt offers KVM wherever /dev/kvm opens, but without VT-x or AMD-V it cannot run an ordinary guest."""
        cpu = self.capabilities.find("host/cpu")
        if "kvm" not in self.domain_types or cpu is None:
            return False
        # Expanded, because the capabilities leave out what the CPU's model implies.
        text = ElementTree.tostring(cpu, encoding="unicode")
        expanded = ElementTree.fromstring(self.virsh("cpu-baseline", "--features", "--file", "/dev/stdin", stdin=text))
        return any(
            feature.get("name") in ("vmx", "svm") and feature.get("policy") != "disable"
            for feature in expanded.iterfind("feature")
        )

    def domain_type(self, virtualization: str) -> str:
        if virtualization != "auto":
            return virtualization
        return "kvm" if self.has_kvm else "qemu"

    @property
    def version(self) -> tuple[int, ...]:
        found = re.search(r"daemon: ([\d.]+)", self.virsh("version", "--daemon"))
        return tuple(map(int, found[1].split("."))) if found else ()


def reachable(plan: Plan) -> dict[str, Host]:
    """The hosts that may be called: all but the lost ones."""
    assert plan.libvirt
    return {name: Host(name, uri) for name, uri in plan.libvirt.hosts.items() if name not in plan.lost_hosts}
