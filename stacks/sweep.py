"""Throwaway clusters for experiments, on Pulumi's Automation API."""

import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from pulumi import automation

from kubewright.model.config.stack import NAMESPACE, SECRET_KEYS
from kubewright.model.errors import KubewrightError
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.operations.project.files import write_secret
from kubewright.stacks import sweep_jobs
from kubewright.stacks.sweep_config import stack_config, stack_file
from kubewright.tools.setup import cache, environment, layout

_SUBNETS = IPv4Network("10.214.0.0/16")
_LOCK_WAIT = 60
_BUSYBOX = "docker.io/library/busybox:1.37"
_PRELOADED = "registry.k8s.io/kubewright/busybox:1"  # in the node image
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningCluster:
    name: str
    endpoint: str | None  # None without Kubernetes, and so is `kubeconfig`
    kubeconfig: Path | None
    nodes: list[dict[str, Any]]  # as in `kubewright plan --json`
    folder: Path  # its Pulumi project
    env: Mapping[str, str] = field(repr=False)  # in which kubectl, talosctl and kubewright act on this cluster
    plan: Plan | None = field(default=None, repr=False)

    def run(self, script: str, tasks: int = 1, *, image: str | None = None, timeout: int = 600) -> list[str]:
        """Run a shell script on so many workers, through the scheduler, and return what each task printed.

        $TASK counts from 0 to $TASKS - 1. `image` is for Kubernetes; Slurm's tasks have their node's programs.
        """
        if not (plan := self.plan) or not plan.distribution_spec.clustered:
            raise KubewrightError("these machines have no scheduler; use `kubewright ssh`")
        pools = Counter(node.pool for node in plan.workers)
        room = sum(node.takes_pods() for node in plan.nodes) if plan.has_kubernetes else max(pools.values())
        if not 1 <= tasks <= room:
            raise KubewrightError(f"tasks: {tasks} is out of range, as each takes a node; give from 1 to {room}")
        if plan.has_kubernetes:
            image = image or (_PRELOADED if plan.backend_spec.containers else _BUSYBOX)
            return sweep_jobs.on_kubernetes(self.kubectl, script, tasks, timeout, image, bool(plan.addons.volcano))
        ssh = partial(self.kubewright, "ssh", plan.control_planes[0].name)
        return sweep_jobs.on_slurm(ssh, script, tasks, timeout, [pool for pool in pools if pools[pool] >= tasks])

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
def throwaway(config: Mapping[str, Any], scheduler: str | None = None) -> Iterator[RunningCluster]:
    """A healthy cluster for the length of a `with` block, destroyed however the block ends.

    `config` is a dict or Hydra's config with a stack file's sections. Raises KubewrightError, and for bad config does
    so before anything is made. Pulumi's output goes to this module's logger.

    With `scheduler`, kubernetes or slurm, one config serves both: what only the other can use is left out.
    """
    name, stack = f"sweep-{secrets.token_hex(3)}", None
    folder, subnet = _free_folder()
    try:
        settings = stack_config(config, subnet, scheduler)
        plan = parse(settings, name)
        stack, env = _project(folder, name, settings)
        try:
            outputs = stack.up(on_output=_log.info, color="never").outputs
        except automation.CommandError as error:
            raise _failure(name, "did not come up", error) from None
        for kind in outputs.keys() & {"kubeconfig", "talosconfig"}:
            write_secret(Path(env[kind.upper()]), outputs[kind].value)
        kubeconfig = Path(env["KUBECONFIG"]) if plan.endpoint else None
        yield RunningCluster(plan.name, plan.endpoint, kubeconfig, outputs["nodes"].value, folder, env, plan)
    finally:
        if stack:
            _destroy(stack, folder)
        shutil.rmtree(folder)
