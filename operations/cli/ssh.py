"""`kubewright ssh`"""

import shutil
import signal
import subprocess
import sys

import click

from kubewright.model.errors import KubewrightError
from kubewright.model.words import some
from kubewright.operations.access.login import ssh_options
from kubewright.operations.cli import options
from kubewright.operations.clients import scratch
from kubewright.operations.project import stack_state


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("node")
@click.argument("remote", metavar="[COMMAND]...", nargs=-1, type=click.UNPROCESSED)
@options.stack
@options.cluster
def command(node: str, remote: tuple[str, ...], stack: str | None, cluster: str | None) -> None:
    """Log in to a node as root, or run a command there.

    NODE is its name, with or without the cluster's.
    """
    chosen = {"--stack": stack, "--cluster": cluster}
    while remote:  # ours may follow the node; later options are the remote command's
        option, joined, value = ("--stack" if remote[0] == "-s" else remote[0]).partition("=")
        if option not in chosen or not (joined or remote[1:]):
            break
        chosen[option], remote = (value, remote[1:]) if joined else (remote[1], remote[2:])
    if not shutil.which("ssh"):
        raise KubewrightError("ssh is not on PATH; install OpenSSH's client")
    job = stack_state.last_job(stack_state.history(chosen["--stack"], chosen["--cluster"]))
    if not (found := job.plan.called(node)):
        raise KubewrightError(f"there is no node {node}; use one of {some([each.name for each in job.plan.nodes])}")
    for number in (signal.SIGHUP, signal.SIGTERM):  # or a closed terminal would leave the key behind
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with scratch.folder() as folder:
        words = remote[1:] if remote[:1] == ("--",) else remote
        login = ["ssh", "-F", "none", *ssh_options(job, folder), "--", f"root@{found.address}", *words]
        sys.exit(subprocess.run(login).returncode)
