"""`kubewright deed`, which Pulumi runs before it deletes a Proxmox VM."""

import sys

import click


@click.command(hidden=True)
def command() -> None:
    """Fail if the VM id on standard input now belongs to someone else. Changes nothing."""
    from kubewright.operations.inspection.deed import verify
    from kubewright.operations.machines.proxmox.deed import Deed

    verify(Deed.model_validate_json(sys.stdin.read()))
