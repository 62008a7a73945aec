"""Throwaway clusters for experiments, on Pulumi's Automation API."""

import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from pulumi import automation

from kubewright.model.config.stack import NAMESPACE, SECRET_KEYS
from kubewright.model.errors import KubewrightError
from kubewright.model.load import parse
from kubewright.operations.project.files import write_secret
from kubewright.stacks.sweep_config import stack_config, stack_file
from kubewright.tools.setup import cache, environment, layout

_SUBNETS = IPv4Network("10.214.0.0/16")
_LOCK_WAIT = 60
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningCluster:
    name: str
    endpoint: str | None  # None without Kubernetes, and so is `kubeconfig`
    kubeconfig: Path | None
    nodes: list[dict[str, Any]]  # as in `kubewright plan --json`
    folder: Path  # its Pulumi project
    env: Mapping[str, str] = field(repr=False)  # in which kubectl, talosctl and kubewright act on this cluster

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """Standard output, or a KubewrightError."""
        return _run(["kubectl", *arguments], self.env, None, stdin)

    def kubewright(self, *arguments: str) -> str:
        return _run(["kubewright", *arguments], self.env, self.folder)


def _run(command: list[str], env: Mapping[str, str], folder: Path | None, stdin: str = "") -> str:
    done = subprocess.run(command, env=env, cwd=folder, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise KubewrightError(f"`{' '.join(command[:2])}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _free_folder() -> tuple[Path, IPv4Network]:
    """Making the folder reserves the subnet of its number, also against other processes."""
    (parent := cache.root() / "sweeps").mkdir(parents=True, exist_ok=True)
    for number, subnet in enumerate(_SUBNETS.subnets(new_prefix=24)):
        try:
            (parent / str(number)).mkdir(mode=0o700)
        except FileExistsError:
            continue
        return parent / str(number), subnet
    raise KubewrightError(f"{parent} is full of clusters; destroy those that are left over (docs/sweeps.md)")


def _project(folder: Path, name: str, config: dict[str, Any]) -> tuple[automation.Stack, dict[str, str]]:
    hidden = {key: config.pop(key) for key in SECRET_KEYS if key in config}
    (folder / "Pulumi.yaml").write_text(f"name: {NAMESPACE}\nruntime: python\n")
    (folder / "__main__.py").write_text("from kubewright.stacks import main\n\nmain()\n")
    (folder / f"Pulumi.{name}.yaml").write_text(stack_file(config))
    if subprocess.run([sys.executable, "-P", "-m", "kubewright.tools.setup", "--stack", name], cwd=folder).returncode:
        raise KubewrightError("set-up failed; see its message above")
    env = os.environ | environment.shell(folder) | {"PULUMI_STACK": name}
    for key, value in hidden.items():  # the Automation API would put them in arguments
        _run(
            ["pulumi", "config", "set", "--secret", key],
            env,
            folder,
            value if isinstance(value, str) else json.dumps(value),
        )
    engine = automation.PulumiCommand(root=str(layout.bin_folder().parent))
    options = automation.LocalWorkspaceOptions(env_vars=env, pulumi_command=engine)
    return automation.select_stack(name, work_dir=str(folder), opts=options), env


def _failure(name: str, what: str, error: automation.CommandError) -> KubewrightError:
    text = str(error)
    return KubewrightError(f"{name}: {what}\n{(text.partition('Diagnostics:')[2] or text).strip()[-4000:]}")


def _destroy(stack: automation.Stack, folder: Path) -> None:
    deadline = time.monotonic() + _LOCK_WAIT
    while True:
        try:
            stack.destroy(on_output=_log.info, color="never", remove=True)
            return
        except automation.CommandError as error:
            if not isinstance(error, automation.ConcurrentUpdateError):
                raise _failure(stack.name, f"could not be destroyed; its project is {folder}", error) from None
        # After Ctrl-C, the interrupted `up` is still saving its state.
        time.sleep(1)
        if time.monotonic() > deadline:
            stack.cancel()


@contextmanager
def throwaway(config: Mapping[str, Any]) -> Iterator[RunningCluster]:
    """A healthy cluster for the length of a `with` block, destroyed however the block ends.

    `config` is a dict or Hydra's config with a stack file's sections. Raises KubewrightError, and for bad config does
    so before anything is made. Pulumi's output goes to this module's logger.
    """
    name, stack = f"sweep-{secrets.token_hex(3)}", None
    folder, subnet = _free_folder()
    try:
        settings = stack_config(config, subnet)
        plan = parse(settings, name)
        stack, env = _project(folder, name, settings)
        try:
            outputs = stack.up(on_output=_log.info, color="never").outputs
        except automation.CommandError as error:
            raise _failure(name, "did not come up", error) from None
        for kind in outputs.keys() & {"kubeconfig", "talosconfig"}:
            write_secret(Path(env[kind.upper()]), outputs[kind].value)
        kubeconfig = Path(env["KUBECONFIG"]) if plan.endpoint else None
        yield RunningCluster(plan.name, plan.endpoint, kubeconfig, outputs["nodes"].value, folder, env)
    finally:
        if stack:
            _destroy(stack, folder)
        shutil.rmtree(folder)
