"""What the steps ask of a distribution.

A distribution acts on one node at a time. Order, health gates, drains, etcd membership, Node objects, labels and
taints are the steps' business, and the same for all of them. A scheduler other than Kubernetes has its own drains and
its own list of nodes, so it also has the methods from `cordons` on. For bare machines those do nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import IO

from kubewright.model.errors import KubewrightError
from kubewright.model.labels import is_nodes_own
from kubewright.model.plan import Node
from kubewright.model.run import Job, Watch
from kubewright.operations.clients.etcd import Etcd
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import NotYet

DISRUPTED = "kubewright is changing it"  # the reason of a cordon that `drain` set


def own_labels(node: Node) -> dict[str, str]:
    """The labels that a kubelet may give itself. Any other would stop it, or void the rest; the steps set those."""
    return {key: value for key, value in node.labels.items() if is_nodes_own(key)}


class Presence(Enum):
    UNREACHABLE = "unreachable"  # no answer, or still booting
    BLANK = "blank"  # ready to be set up
    PARTIAL = "half set up"  # a bootstrap or join began and did not finish
    MEMBER = "member"  # it finished. On a control plane: it holds etcd's data, whether or not etcd runs now


class Distribution(ABC):
    """Every method can be repeated, or follow one that was killed half-way, and is called from many threads.

    Failures are NodeErrors that name the stage and hold the end of the relevant log.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.plan = job.plan

    def findings(self) -> list[Finding]:
        """What is wrong with the Plan or the tools, as far as that shows before a run; members may be asked."""
        return []

    def show(self, node: Node, secrets: bool) -> str:
        """The node's machine config as YAML documents. Without `secrets`, placeholders stand for the identity's."""
        return ""

    def rehearse_restore(self, members: Sequence[Node], snapshot: IO[bytes]) -> list[str]:
        """Try on a running member what a restore needs of a node, and say how that went. Changes nothing."""
        return []

    def etcd(self, addresses: Sequence[str]) -> Etcd:
        """The way to etcd on the control planes at these addresses."""
        return Etcd(self.job.identity.etcd, addresses)

    def check_successor(self, node: Node, predecessor: Node) -> None:  # noqa: B027
        """Raise if a new machine for the node could not join, as far as that shows while the old one still serves."""

    def announce_image(self, node: Node) -> None:  # noqa: B027
        """Make sure that the URL of the node's image will answer."""

    @abstractmethod
    def probe(self, node: Node) -> Presence:
        """Answers within seconds, also for a dead or departing node. Raises only if a stranger answers."""

    def provision(self, node: Node) -> None:  # noqa: B027
        """The part of setting up a blank node that needs no other node. Runs on all at once; the node stays BLANK."""

    @abstractmethod
    def bootstrap(self, node: Node, snapshot: Path | None) -> None:
        """Start a new cluster on a provisioned control plane, or one that holds an etcd snapshot's data."""

    @abstractmethod
    def join(self, node: Node, via: Node) -> None:
        """Make a provisioned node a member. `via` is a healthy control plane. The step waits for etcd and Ready."""

    @abstractmethod
    def register(self, node: Node) -> None:
        """Make a member whose Node object was deleted register again."""

    @abstractmethod
    def pending(self, node: Node) -> Pending:
        """How a reachable member differs from the node. Raises if getting there would be a downgrade."""

    @abstractmethod
    def update(self, node: Node) -> None:
        """Apply the live differences, and grow file systems to their disks."""

    @abstractmethod
    def upgrade(self, node: Node) -> None:
        """Apply the disruptive differences to a drained node. Returns once the node is back from any reboot."""

    def before_restart(self, node: Node) -> None:  # noqa: B027
        """Make a drained node fit to boot on the planned machine, which may lack a disk or a card that it has now."""

    def ailment(self, node: Node) -> str:
        """Which of a member's own services does not run well with its present configuration, or nothing if all do.

        Those are the container runtime and the kubelet, and on a control plane the API server, the controller manager
        and the scheduler. One that has yet to restart for a change counts, and so does a node that does not answer.
        Asks once, within seconds.
        """
        return ""

    def require_well(self, node: Node) -> None:
        """The condition for a wait until the node has no ailment."""
        if ailment := self.ailment(node):
            raise NotYet(ailment)

    def step_aside(self, node: Node) -> None:  # noqa: B027
        """Hand the API address to another control plane, before this one is disrupted or removed."""

    def step_back(self, node: Node) -> None:  # noqa: B027
        """Undo `step_aside`, once the node is reachable again."""

    @abstractmethod
    def reset(self, node: Node) -> None:
        """Wipe Kubernetes from a node that etcd no longer counts on, so that it probes BLANK, now or soon."""

    def wipe_data(self, node: Node) -> None:
        """Empty the data disks of a BLANK node, and no other disk. Its next set-up formats and mounts them again."""
        raise KubewrightError(f"--wipe-data: the distribution {self.plan.distribution} cannot do that; leave it out")

    def settle(self, members: Sequence[Node]) -> None:  # noqa: B027
        """Bring what spans nodes in line with these reachable members, after some have come, gone or restarted."""

    @abstractmethod
    def logs(self, node: Node) -> str:
        """The last lines that may explain an unhealthy node. Never raises."""

    def cordons(self) -> dict[str, str]:
        """The nodes that take no new work, each with the reason."""
        return {}

    def drain(self, nodes: Sequence[Node]) -> None:  # noqa: B027
        """Cordon the nodes as DISRUPTED, and wait until their work has ended. A failure leaves them in service."""

    def resume(self, node: Node, whoever: bool = False) -> None:  # noqa: B027
        """Lift the cordon that `drain` set, or with `whoever` any."""

    def forget(self, node: Node) -> None:  # noqa: B027
        """Drop a node that has left for good. The others learn of it in `settle`."""

    @staticmethod
    def is_member(watch: Watch) -> bool:
        """For a guard, which has no Plan. Raises Unavailable if nobody can say."""
        return False
