"""Set-up's options, and the jobs that each asks for."""

import argparse
import platform
import re
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kubewright.tools import node_image
from kubewright.tools.setup import docker, environment, needs, plugins, programs, stack
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError

Job = Callable[[], object]

HEARTBEAT_SECONDS = 60


def _stack_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a stack's name: use letters, digits, '-', '_' and '.'")
    return text


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        prog="kubewright setup", description="Install the pinned tools that the project in this folder needs."
    )
    add = result.add_argument
    add("--stack", metavar="NAME", type=_stack_name, help="install what this stack needs, then create and select it")
    add("--tests", action="store_true", help="install everything that Kubewright's own tests need")
    add("--checks", action="store_true", help="install only what `validate` and `plan` need for --stack's file")
    add("--env", action="store_true", help="install nothing; print the environment, for a shell to eval")
    add("--credentials", action="store_true", help="install nothing; write --stack's kubeconfig to .kubewright/")
    return result


def _containers(version: str, own_image: str | None) -> None:
    docker.ensure()
    node_image.for_node(version, own_image)


def _stack_jobs(wanted: needs.Needs) -> dict[str, Job]:
    jobs: dict[str, Job] = {f"{name} plugin": partial(plugins.install, "stacks", name) for name in wanted.plugins}
    if wanted.talos:
        jobs["talosctl"] = partial(programs.talosctl, wanted.talosctl)
    if wanted.node_image:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):  # before anything asks for root
            raise SetupError(
                f"a Docker stack needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}. "
                "From here, use a Proxmox stack."
            )
        jobs["node image"] = partial(_containers, wanted.node_image, wanted.own_image)
    return jobs


def run_together(jobs: dict[str, Job]) -> None:
    """Run every job to its end, so that what does succeed is cached. A failure is shown at once."""
    done: set[str] = set()

    def work(name: str) -> None:
        try:
            jobs[name]()
            done.add(name)
        except (SetupError, OSError) as error:
            say(f"error: {name}: {error}")

    # Daemon threads, so that Ctrl-C does not wait for them.
    threads = [threading.Thread(target=work, args=(name,), name=name, daemon=True) for name in jobs]
    started = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(HEARTBEAT_SECONDS)
            if thread.is_alive():
                waiting = ", ".join(each.name for each in threads if each.is_alive())
                say(f"{(time.monotonic() - started) / 60:.0f} min: still working on {waiting}")
    if failed := [name for name in jobs if name not in done]:
        raise SetupError(f"could not set up: {', '.join(failed)}. The rest is kept for the next run.")


def _install(project: Path, name: str | None, tests: bool) -> None:
    plugins.check_upstream()
    jobs: dict[str, Job] = {"pulumi": programs.pulumi, "kubectl": programs.kubectl}
    if name or not tests:
        jobs |= _stack_jobs(needs.of_stack(project, name) if name else needs.Needs())
    run_together(jobs)
    if tests and subprocess.run([sys.executable, "-m", "tests.install"], cwd=project).returncode:
        raise SetupError("could not set up the tests, which only a checkout of Kubewright holds")
    if name:
        stack.select(project, name)
    say(f"Set-up is complete{f' for the stack {name}' if name else ''}.")


def _credentials(project: Path, name: str) -> None:
    kinds = stack.write_credentials(project, name)
    if "kubeconfig" in kinds:
        activate = ". ./activate" if (project / "activate").exists() else 'eval "$(kubewright setup --env)"'
        files = " and ".join(f".kubewright/{name}.{kind}" for kind in kinds)
        say(f"Wrote {files}. To use the cluster:\n\n    {activate}\n    kubectl get nodes\n")


def run(argv: Sequence[str] | None) -> int:
    options = parser().parse_args(argv)
    if options.credentials and not options.stack:
        parser().error("--credentials needs --stack")
    if options.checks and not options.stack:
        parser().error("--checks needs --stack")
    project = Path.cwd()
    try:
        if options.env:
            for name, value in environment.shell(project).items():
                print(f"export {name}={shlex.quote(value)}")
        elif options.credentials:
            _credentials(project, options.stack)
        elif options.checks:
            if (wanted := needs.of_stack(project, options.stack)).talos:
                programs.talosctl(wanted.talosctl)
        else:
            _install(project, options.stack, options.tests)
    except (SetupError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted. What was finished is kept for the next run.")
        return 130
    return 0
