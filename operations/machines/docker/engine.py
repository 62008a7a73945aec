"""The Docker engine, through the `docker` command, which knows the user's contexts and credentials."""

import json
from functools import cache
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.operations.clients.process import run

OWNER_LABEL = "kubewright.cluster"  # the cluster's id, on containers, networks and volumes
MARK_LABEL = "kubewright.mark"
NODE_LABEL = "kubewright.node"


def docker(*arguments: str, stdin: bytes = b"", timeout: float = 300) -> str:
    done = run(["docker", *arguments], stdin, timeout)
    if done.returncode:
        raise KubewrightError(f"`docker {arguments[0]}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()


def inspect(kind: str, *names: str) -> list[dict[str, Any]]:
    """Those of the containers or networks that exist. An engine that is down is an error, never "none"."""
    if not names:
        return []
    done = run(["docker", kind, "inspect", *names])
    complaints = done.stderr.decode(errors="replace").strip().splitlines()
    if done.returncode and not all("No such" in line or "not found" in line for line in complaints):
        raise KubewrightError(f"Docker does not answer ({complaints[0]}); start it, or run `make setup`")
    return [found for found in json.loads(done.stdout or "[]") if _is_named(found, names)]


def _is_named(found: dict[str, Any], names: tuple[str, ...]) -> bool:
    """Docker also takes a name for the start of an id."""
    return found["Id"] in names or found["Name"].lstrip("/") in names


def listed(kind: str, **labels: str) -> list[str]:
    """Ids of the containers, networks or unused volumes with the given owner and node."""
    keys = {"owner": OWNER_LABEL, "node": NODE_LABEL}
    filters = [f"--filter=label={keys[key]}={value}" for key, value in labels.items()]
    extra = {"container": ["--all", "--no-trunc"], "network": ["--no-trunc"], "volume": ["--filter=dangling=true"]}[
        kind
    ]
    return docker(kind, "ls", "--quiet", *extra, *filters).split()


@cache
def host_cpus() -> int:
    return int(docker("info", "--format={{.NCPU}}"))


def network_name(cluster: str) -> str:
    return f"kubewright-{cluster}"


def limits(cpu: int, memory_mib: int) -> list[str]:
    # Docker refuses more CPUs than the host has. Equal memory and swap limits mean no swap.
    return [f"--cpus={min(cpu, host_cpus())}", f"--memory={memory_mib}m", f"--memory-swap={memory_mib}m"]


def remove_containers(*ids: str) -> None:
    if present := [found["Id"] for found in inspect("container", *ids)]:
        docker("rm", "--force", "--volumes", *present)


def remove_volumes(**labels: str) -> None:
    """Those that a plain `docker rm` has left behind."""
    if volumes := listed("volume", **labels):
        docker("volume", "rm", "--force", *volumes)


def remove_network(network: str, owner: str) -> None:
    """It goes last, so it takes along what interrupted runs made and Pulumi never heard of."""
    containers = inspect("container", *listed("container", owner=owner))
    remove_containers(*(found["Id"] for found in containers if found["HostConfig"]["NetworkMode"] == network))
    remove_volumes(owner=owner)
    if inspect("network", network):
        docker("network", "rm", network)
