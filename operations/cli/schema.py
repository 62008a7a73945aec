"""`kubewright schema`"""

import click

from kubewright.model.reference import reference
from kubewright.model.schema import stack_schema


@click.command()
@click.option("--markdown", is_flag=True, help="Print the reference of every key instead.")
def command(markdown: bool) -> None:
    """Print the JSON Schema of stack files, for completion in editors."""
    click.echo(reference() if markdown else stack_schema(), nl=False)
