"""`kubewright files`"""

import os
from contextlib import suppress
from pathlib import Path

import click

from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from kubewright.operations.cli import options
from kubewright.operations.project.stack_files import name_for
from kubewright.tools.project_files import OnDisk, project_file, read_config


@click.command()
@click.argument("file", type=options.FILE)
def command(file: Path) -> None:
    """List the files and folders that a stack depends on, one to a line.

    Missing ones are listed too. Problems are left to `validate`.
    """
    folder = OnDisk(file.parent)
    with suppress(ConfigError):
        parse(read_config(file, folder), name_for(file))
    for path in filter(None, (file, project_file(file.parent), *sorted(folder.asked))):
        click.echo(os.path.relpath(path))
