"""`kubewright setup`."""

import click

from kubewright.tools import setup


# Set-up parses its own options, because the Makefile also runs it as a module.
@click.command("setup", add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Install Pulumi, its plugins and what else a stack needs."""
    raise SystemExit(setup.main(arguments))
