"""The `kubewright` command. Each module of this package that defines `command` is the subcommand of its name."""

import importlib
import pkgutil
import sys
from pathlib import Path

import click

from kubewright.model.errors import KubewrightError
from kubewright.tools.startup import collect_rarely


class _Lazy(click.Group):
    """Imports one subcommand only: a `pulumi up` starts this program many times."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found = getattr(importlib.import_module(f"{__package__}.{cmd_name}"), "command", None)
        return found if isinstance(found, click.Command) else None


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kubewright", prog_name="kubewright")
@click.pass_context
def _kubewright(ctx: click.Context) -> None:
    """Check, inspect and look after the clusters that `pulumi up` makes."""
    # A config that comes from Pulumi, and not from a file, has no folder of its own.
    if ctx.invoked_subcommand != "step":
        from kubewright.model.files import reading
        from kubewright.tools.project_files import ThisProject

        ctx.with_resource(reading(ThisProject()))


def main() -> None:
    collect_rarely()
    try:
        _kubewright(prog_name="kubewright")
    except KubewrightError as error:
        from kubewright.operations.reporting.progress import redact

        print(redact(str(error)), file=sys.stderr)
        sys.exit(1)
