"""Machines as system containers that run systemd and sshd, so that they take the same steps as VMs."""

from functools import cached_property
from typing import Any

from pulumi import Output, ResourceHookBinding, ResourceOptions

from kubewright.components.machines.base import Backend
from kubewright.components.machines.docker_resources import Container, Network
from kubewright.model.identity import Identity, private_file, public_line
from kubewright.model.plan import Node
from kubewright.operations.machines.docker.engine import network_name


class DockerBackend(Backend):
    @cached_property
    def _network(self) -> Network:
        network = self.plan.network
        spec = network.model_dump(include={"subnet", "gateway", "subnet6", "gateway6", "mtu"})
        spec |= {"name": network_name(self.plan.name), "owner": self.cluster_id}
        return Network(f"{self.plan.name}-network", spec, self.opts)

    def machine(self, node: Node, claim: ResourceHookBinding, opts: ResourceOptions) -> Output[str]:
        def keys(identity: Identity) -> dict[str, Any]:
            host_key = identity.host_key(node)
            authorized = [public_line(identity.ssh_key), *self.plan.ssh_keys]
            return {
                "hostPrivate": private_file(host_key),
                "hostPublic": public_line(host_key),
                "authorized": authorized,
            }

        network = self.plan.network
        spec = {
            "mark": self.mark(node),
            "network": self._network.id,
            "address": node.address,
            "address6": node.address6,
            "dns": [server for server in network.dns if server != network.gateway],  # Docker's gateway serves none
            "cpu": node.cpu,
            "memoryMiB": node.memory_mib,
            "kubernetesVersion": node.kubernetes_version,
            "keys": self.identity.apply(keys),
        }
        if network.domain:
            spec["domain"] = network.domain
        if self.plan.distribution_spec.node_image:
            spec["distribution"] = self.plan.distribution
        return Container(node.name, spec, ResourceOptions.merge(opts, ResourceOptions(hooks=claim))).id
