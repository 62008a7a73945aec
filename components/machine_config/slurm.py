"""Slurm's configuration, as `pulumi preview --diff` shows it."""

from pulumi import ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machine_config.base import MachineConfig
from kubewright.model import placeholders, slurm_conf
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source


class SlurmMachineConfig(MachineConfig):
    """Only inside a Cluster. All nodes get one slurm.conf, so it shows with the controllers."""

    def __init__(self, name: str, args: ClusterContext, opts: ResourceOptions | None = None) -> None:
        super().__init__("SlurmMachineConfig", name, args, opts)

    def _source(self, plan: Plan, node: Node) -> Source:
        if node.is_control_plane:
            return {"slurm.conf": slurm_conf.render(plan, slurm_conf.Roster().following(plan)).splitlines()}
        return {"slurm.conf": [str(slurm_conf.worker(plan, node))]}

    def _also_shown(self, plan: Plan, node: Node) -> Source:
        return {"cloud-config, for new machines": placeholders.cloud_config(plan, node)}
