"""What OpenSSH and Ansible need to log in to the nodes, with every host key pinned."""

import shlex
from pathlib import Path
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import private_file, public_line
from kubewright.model.run import Job
from kubewright.operations.project.files import write_secret


def _option(name: str, path: Path) -> str:
    # ssh splits these at spaces and expands % in them.
    return f'-o{name}="{str(path).replace("%", "%%")}"'


def ssh_options(job: Job, folder: Path) -> list[str]:
    """Write the key and the known hosts into `folder`, and return the options that use those alone."""
    if job.plan.distribution_spec.own_os:
        raise KubewrightError("Talos has no SSH; use `kubewright talosconfig` and talosctl")
    hosts = "".join(f"{node.address} {public_line(job.identity.host_key(node))}\n" for node in job.plan.nodes)
    write_secret(folder / "known_hosts", hosts)
    write_secret(folder / "key", private_file(job.identity.ssh_key))
    return [
        _option("IdentityFile", folder / "key"),
        _option("UserKnownHostsFile", folder / "known_hosts"),
        "-oGlobalKnownHostsFile=none",
        "-oStrictHostKeyChecking=yes",
        "-oIdentitiesOnly=yes",
    ]


def inventory(job: Job, folder: Path) -> dict[str, Any]:
    """In the shape of Ansible's YAML inventory, with Kubespray's groups and one for each pool."""
    plan = job.plan
    groups = {"kube_control_plane": plan.control_planes, "etcd": plan.control_planes}
    groups["kube_node"] = plan.workers or plan.control_planes
    for pool in dict.fromkeys(node.pool for node in plan.nodes):
        groups[f"pool_{pool.replace('-', '_')}"] = tuple(node for node in plan.nodes if node.pool == pool)
    children: dict[str, Any] = {name: {"hosts": {node.name: {} for node in nodes}} for name, nodes in groups.items()}
    children["k8s_cluster"] = {"children": {"kube_control_plane": {}, "kube_node": {}}}
    hosts = {
        node.name: {"ansible_host": node.address, "ip": node.address}
        | ({"ip6": node.address6} if node.address6 else {})
        for node in plan.nodes
    }
    variables = {"ansible_user": "root", "ansible_ssh_common_args": shlex.join(ssh_options(job, folder))}
    return {"all": {"hosts": hosts, "vars": variables, "children": children}}
