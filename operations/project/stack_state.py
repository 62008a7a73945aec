"""A stack of the project in this folder, for commands that run outside Pulumi. No name means the selected one."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubewright.model.config.stack import NAMESPACE
from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, StoredCluster, plain, stored_clusters
from kubewright.model.plan import Plan
from kubewright.model.run import Job, Run
from kubewright.operations.clients.process import run

State = dict[str, Any]  # as `pulumi stack export --show-secrets` prints it


def _command(stack: str | None, arguments: tuple[str, ...]) -> list[str]:
    return ["pulumi", *arguments, *([f"--stack={stack}"] if stack else [])]


def pulumi(stack: str | None, purpose: str, *arguments: str, stdin: bytes = b"") -> str:
    """`purpose` completes "cannot ..."."""
    done = run([*_command(stack, arguments), "--non-interactive"], stdin)
    if done.returncode:
        raise KubewrightError(f"cannot {purpose}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()


def pulumi_aloud(stack: str | None, *arguments: str, env: Mapping[str, str] | None = None) -> bool:
    """Run Pulumi on the user's terminal, and say whether it succeeded."""
    with subprocess.Popen(_command(stack, arguments), env=env) as process:
        while True:
            try:
                return process.wait() == 0
            except KeyboardInterrupt:
                continue  # Pulumi got it too, and needs time to save its state


def selected(stack: str | None) -> str:
    return stack or pulumi(None, "tell which stack is meant (give --stack)", "stack", "--show-name").strip()


def export(stack: str | None) -> State:
    state: State = json.loads(pulumi(stack, "read the stack's state", "stack", "export", "--show-secrets"))
    return state


def store(stack: str | None, state: State, resources: list[dict[str, Any]]) -> None:
    """Put these in the place of the stack's resources, under the secrets provider of `state`."""
    deployment = state["deployment"] | {"resources": resources, "pending_operations": []}
    text = json.dumps(state | {"deployment": deployment})
    pulumi(stack, "write the stack's state", "stack", "import", stdin=text.encode())


def resources(state: State) -> list[dict[str, Any]]:
    return list((state.get("deployment") or {}).get("resources") or [])


def cluster_in(state: State, name: str | None) -> StoredCluster:
    """By the name of its component or else its own. No name means the only one."""
    clusters = stored_clusters(resources(state))
    if not clusters:
        return StoredCluster(resources=resources(state))
    fitting = [each for each in clusters if name in (None, each.name)]
    fitting = fitting or [each for each in clusters if each.history.intent and each.history.intent.plan.name == name]
    if len(fitting) == 1:
        return fitting[0]
    names = ", ".join(sorted(each.name for each in clusters))
    if name:
        raise KubewrightError(f"--cluster: {name} names {len(fitting) or 'none'} of the stack's; it has {names}")
    raise KubewrightError(f"the stack has several clusters or pools ({names}); choose one with --cluster NAME")


def stored(stack: str | None, cluster: str | None) -> StoredCluster:
    return cluster_in(export(stack), cluster)


def history(stack: str | None, cluster: str | None = None) -> History:
    return stored(stack, cluster).history


def describes(settings: Mapping[str, Any], cluster: StoredCluster) -> bool:
    """Whether a stack's config is where the cluster comes from, and not the user's own program.

    Of the sections that every cluster needs, a typing error may cost one, and a program may read one.
    """
    sections = sum(f"{NAMESPACE}:{section}" in settings for section in ("cluster", "network", "pools"))
    return sections > 1 and (cluster.alone or cluster.name == "cluster")


def config(stack: str | None, file: Path | None = None) -> dict[str, Any]:
    """As the program gets it: each value as text, with its secrets in clear."""
    purpose = f"decrypt {file}" if file else "read the stack's config"
    flags = [f"--config-file={file.resolve()}"] if file else []
    entries = json.loads(pulumi(stack, purpose, "config", "--json", "--show-secrets", *flags))
    return {key: entry.get("value", "") for key, entry in entries.items()}


def last_job(past: History) -> Job:
    """The identity, with the Plan of the machines as they stand."""
    if not (past.job and past.machines and (standing := past.standing)):
        raise KubewrightError("the stack has no machines yet; run `pulumi up`, or name another stack with --stack")
    return past.job.model_copy(update={"run": at_rest(past.job.run, standing, past.finished)})


def at_rest(run: Run, standing: Plan, finished: bool) -> Run:
    """A run that finished has taken away what it dropped, unless it held nodes.

    Whatever of that a VM has now, a person or HA gave it since: another host, above all. So it stays.
    """
    spent = finished and not standing.rollout.hold
    return run.settled(standing).model_copy(update={"dropped": {}, "dropped_tags": ()} if spent else {})


def outputs(state: State) -> dict[str, Any]:
    stacks = (resource for resource in resources(state) if resource["type"] == "pulumi:pulumi:Stack")
    return {name: plain(value) for stack in stacks for name, value in (stack.get("outputs") or {}).items()}
