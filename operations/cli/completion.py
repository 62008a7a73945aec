"""`kubewright completion`"""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "fish", "zsh"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script for shell completion.

    For bash, add this to ~/.bashrc: eval "$(kubewright completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(context.find_root().command, {}, "kubewright", "_KUBEWRIGHT_COMPLETE").source())
