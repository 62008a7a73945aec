"""`distribution: none`: machines that answer over SSH, with their settings kept up to date."""

from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.distributions import linux_settings
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.linux import Linux
from kubewright.operations.reporting.findings import Pending

_NO_CLUSTER = "cluster.distribution is none, so these machines form no cluster"


class Bare(Linux):
    def probe(self, node: Node) -> Presence:
        return self.presence(node, "echo member")

    def pending(self, node: Node) -> Pending:
        return linux_settings.pending(self.settings(node), self.applied(node))

    def upgrade(self, node: Node) -> None:
        self.before_restart(node)

    def reset(self, node: Node) -> None:
        """What runs on a bare machine is its user's."""

    def bootstrap(self, node: Node, snapshot: Path | None) -> None:
        raise KubewrightError(_NO_CLUSTER)

    def join(self, node: Node, via: Node) -> None:
        raise KubewrightError(_NO_CLUSTER)

    def register(self, node: Node) -> None:
        raise KubewrightError(_NO_CLUSTER)

    def logs(self, node: Node) -> str:
        return self.report(node, "journalctl -b -q --no-pager -p err -n 8; tail -n 8 /var/log/cloud-init-output.log")
