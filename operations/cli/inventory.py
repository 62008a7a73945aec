"""`kubewright inventory`"""

import json

import click
import yaml

from kubewright.operations.access.login import inventory
from kubewright.operations.cli import options
from kubewright.operations.project import stack_state
from kubewright.operations.project.files import own_folder


@click.command()
@options.stack
@options.cluster
@options.as_json
def command(stack: str | None, cluster: str | None, as_json: bool) -> None:
    """Print an Ansible inventory, with Kubespray's groups.

    The login key and the nodes' host keys go to .kubewright/CLUSTER.ssh, where the inventory finds them.
    """
    job = stack_state.last_job(stack_state.history(stack, cluster))
    found = inventory(job, own_folder() / f"{job.plan.name}.ssh")
    click.echo(json.dumps(found, indent=2) if as_json else yaml.safe_dump(found, sort_keys=False, width=1000).rstrip())
