"""Container nodes without Pulumi, for tests that drive a distribution themselves."""

import subprocess

from kubewright.components.machines import docker_lifecycle
from kubewright.model.identity import private_file, public_line
from kubewright.operations.machines.docker.engine import network_name


def create(plan, identity, node):
    network = plan.network.model_dump() | {"name": network_name(plan.name), "owner": identity.cluster_id}
    host_key = identity.host_key(node)
    keys = {"hostPrivate": private_file(host_key), "hostPublic": public_line(host_key)}
    docker_lifecycle.create_container(
        {
            "mark": str(identity.mark(node)),
            "network": docker_lifecycle.create_network(network),
            "address": node.address,
            "dns": [],
            "cpu": node.cpu,
            "memoryMiB": node.memory_mib,
            "kubernetesVersion": node.kubernetes_version,
            "keys": keys | {"authorized": [public_line(identity.ssh_key)]},
        }
    )


def shell(node, script, check=False):
    done = subprocess.run(["docker", "exec", node.name, "sh", "-c", script], capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout
