"""Installs the programs that a stack needs, into a cache outside the project."""

from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    # Imported late: plugins and `activate` import this package too, and must start quickly.
    from kubewright.tools.setup.command_line import run

    return run(argv)
