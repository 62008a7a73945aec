"""One small job, the same on Slurm and on Kubernetes: a shell script, once on each of some workers."""

import json
import re
import secrets
import shlex
import time
from collections.abc import Callable

from kubewright.model.errors import KubewrightError

Command = Callable[..., str]
_INDEX = "batch.kubernetes.io/job-completion-index"


def on_slurm(ssh: Command, script: str, tasks: int, timeout: int, partitions: list[str]) -> list[str]:
    """`ssh` runs a command on the controller. A job cannot span partitions, so the first with room takes it."""
    # The dot keeps a last line without its newline from running into the next task's.
    task = f'TASK=$SLURM_PROCID TASKS={tasks} sh -c "$1" 2>&1; code=$?; echo .; exit $code'
    options = [f"--nodes={tasks}", "--ntasks-per-node=1", f"--partition={','.join(partitions)}", "--chdir=/tmp"]
    srun = ["timeout", str(timeout), "srun", "--label", "--kill-on-bad-exit", "--input=none", *options]
    shown = ssh(f"{shlex.join([*srun, 'sh', '-c', task, 'sh', script])} 2>&1")
    outputs = [""] * tasks
    for number, line in re.findall(r"^ *(\d+): (.*\n)", shown, re.MULTILINE):
        outputs[int(number)] += line
    return [output.removesuffix(".\n") for output in outputs]


def on_kubernetes(kubectl: Command, script: str, tasks: int, timeout: int, image: str, volcano: bool) -> list[str]:
    """An indexed Job. With Volcano it is a gang, as on Slurm: no task starts before all can."""
    name = f"sweep-{secrets.token_hex(3)}"
    # Kubernetes reads $(NAME) and $$ in a command.
    command = ["sh", "-c", f'TASK=$JOB_COMPLETION_INDEX TASKS={tasks} sh -c "$1"', "sh", script.replace("$", "$$")]
    apart = {"labelSelector": {"matchLabels": {"job-name": name}}, "topologyKey": "kubernetes.io/hostname"}
    pod = {
        "restartPolicy": "Never",
        "containers": [{"name": "task", "image": image, "command": command, "workingDir": "/tmp"}],
        # A finished pod no longer keeps others away, so one that starts late may get the same node.
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    } | ({"schedulerName": "volcano"} if volcano else {})
    notes = {"annotations": {"scheduling.k8s.io/group-name": name}} if volcano else {}
    spec = {"completionMode": "Indexed", "completions": tasks, "parallelism": tasks, "backoffLimit": 0}
    spec |= {"template": {"metadata": notes, "spec": pod}}
    objects = [("scheduling.volcano.sh/v1beta1", "PodGroup", {"minMember": tasks})] if volcano else []
    items = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": each}
        for version, kind, each in (*objects, ("batch/v1", "Job", spec))
    ]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    kubectl("create", "--filename=-", stdin=manifest)
    try:
        return _collect(kubectl, name, tasks, time.monotonic() + timeout)
    finally:
        kubectl("delete", "--wait=false", "--filename=-", stdin=manifest)


def _collect(kubectl: Command, name: str, tasks: int, deadline: float) -> list[str]:
    while True:
        found = json.loads(kubectl("get", "pods", f"--selector=job-name={name}", "--output=json"))["items"]
        pods = sorted(found, key=lambda pod: int(pod["metadata"]["annotations"][_INDEX]))
        phases = [pod["status"]["phase"] for pod in pods]
        if "Failed" in phases:
            said = kubectl("logs", pods[phases.index("Failed")]["metadata"]["name"])
            raise KubewrightError(f"a task of the job failed: {said.strip()}")
        if phases == ["Succeeded"] * tasks:
            return [kubectl("logs", pod["metadata"]["name"]) for pod in pods]
        if time.monotonic() > deadline:
            raise KubewrightError(f"the job did not end in time:\n{kubectl('get', 'pods', f'-ljob-name={name}')}")
        time.sleep(1)
