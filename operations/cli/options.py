"""Options that several subcommands share."""

import os
import sys
from pathlib import Path

import click

from kubewright.model.errors import KubewrightError

PASSPHRASE = "KUBEWRIGHT_BACKUP_PASSPHRASE"
FILE = click.Path(path_type=Path, readable=False)

stack = click.option("--stack", "-s", metavar="NAME", help="The stack; by default the selected one.")
cluster = click.option("--cluster", metavar="NAME", help="Which Cluster or VmPool, in a stack that has several.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
passphrase_file = click.option(
    "--passphrase-file", type=FILE, help=f"Read the backup's passphrase here, not from {PASSPHRASE} or a prompt."
)


def passphrase(file: Path | None, new: bool = False) -> str:
    if file:
        try:
            given = file.read_text().rstrip("\r\n")
        except (OSError, UnicodeDecodeError):
            raise KubewrightError(f"--passphrase-file: {file} is not a text file that you can read") from None
    elif not (given := os.environ.get(PASSPHRASE, "")) and sys.stdin.isatty():
        given = click.prompt("The backup's passphrase", hide_input=True, confirmation_prompt=new, err=True)
    if not given:
        raise KubewrightError(f"there is no passphrase for the backup; set {PASSPHRASE}, or give --passphrase-file")
    return given
