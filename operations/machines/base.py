"""What the steps ask of a hypervisor. Pulumi's providers create and delete machines; everything between is here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kubewright.model.identity import Mark
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.reporting.findings import Finding, Pending


@dataclass(frozen=True)
class Machine:
    """A machine that carries this cluster's mark."""

    mark: Mark
    running: bool
    host: str | None  # where it is now, which a migration may have changed
    handle: str  # what the hypervisor knows it by


class Hypervisor(ABC):
    """Every method can be repeated, or follow one that was killed half-way, and is called from many threads.

    Failures are KubewrightErrors that hold the fix.
    """

    # Whether creating a machine that already exists, with the same mark, takes it over unharmed.
    adopts: ClassVar[bool] = False

    def __init__(self, job: Job) -> None:
        self.job = job
        self.plan = job.plan

    @abstractmethod
    def findings(self, creating: Sequence[Node]) -> list[Finding]:
        """Every reason, in one read-only pass, why the Plan may not work here; `creating` have no machine yet."""

    def remains(self) -> list[Finding]:
        """What a lost host that answers again still has of this cluster. This calls it, so only `doctor` asks."""
        return []

    @abstractmethod
    def inventory(self) -> dict[str, Machine]:
        """This cluster's machines by node name, whether or not the Plan or the state has them."""

    @abstractmethod
    def occupant(self, node: Node) -> Machine | None:
        """Our machine in this node's place, if any. Raises if a stranger's has its name or id."""

    @abstractmethod
    def has_image(self, node: Node) -> bool: ...

    @abstractmethod
    def fetch_image(self, node: Node) -> None:
        """Put the node's image where its machine will be made; once, however many nodes ask at the same time."""

    @abstractmethod
    def remove(self, machine: Machine) -> None:
        """Delete a leftover that Pulumi does not know of, with its disks."""

    @abstractmethod
    def pending(self, node: Node) -> Pending:
        """How the machine as it runs now differs from the node. A powered-off one has a disruptive difference."""

    @abstractmethod
    def update(self, node: Node) -> None:
        """Apply the live differences, such as larger disks."""

    @abstractmethod
    def restart(self, node: Node) -> None:
        """Shut down in good order, apply the disruptive differences, and power on. Does not wait for the guest."""

    @abstractmethod
    def stop(self, node: Node) -> None:
        """Shut down in good order, unless it is off. Returns once it is."""

    @abstractmethod
    def start(self, node: Node) -> None:
        """Power on, unless it runs. What the node's record differs in is corrected first."""

    def require_free(self, node: Node, deleting: bool) -> None:  # noqa: B027
        """Raise if the machine could not be restarted as the node wants it, or deleted. Asked before each drain.

        An obstacle that passes by itself, such as a backup's lock, is waited out.
        """

    def misplaced(self, node: Node) -> list[str]:
        """Why the machine has to migrate, on back ends where it can."""
        return []

    def require_movable(self, node: Node) -> None:  # noqa: B027
        """Raise if something ties a misplaced machine down. Asked before the drain."""

    def migrate(self, node: Node) -> None:  # noqa: B027
        """Move a misplaced machine with its data, live where that can be done, and leave it powered on."""

    def supply(self, node: Node) -> None:  # noqa: B027
        """Hand the machine its Kubernetes version's files, on back ends whose machines cannot download them."""

    def console(self, node: Node) -> str:
        """The last lines of the console, where the back end keeps them."""
        return ""
