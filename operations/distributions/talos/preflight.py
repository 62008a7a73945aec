"""What is wrong with a Talos Plan, as far as that shows before any machine exists."""

from collections.abc import Iterator

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.model.versions import dotted
from kubewright.operations.distributions.talos.machine_config import DIALECT, minor, source, talos_of
from kubewright.operations.distributions.talos.settings import volume_name
from kubewright.operations.distributions.talos.talosctl import client_version
from kubewright.operations.distributions.talos.verdict import judge
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import together


def findings(job: Job) -> list[Finding]:
    try:
        client = client_version()
    except KubewrightError as error:
        return [Finding("talosctl does not run", str(error))]
    if minor(client) < DIALECT:
        return [Finding(f"talosctl {client} is older than {dotted(DIALECT)}", "run `make setup` and `. ./activate`")]
    # One of each kind is enough: the others differ in nothing that talosctl could refuse.
    kinds = {repr((it.pool, it.talos, it.disks, len(it.nics))): it for it in reversed(job.plan.nodes)}.values()
    found = together(lambda node: [*_version(node, client), *_mounts(job, node), *_config(job, node)], kinds, 4)
    return list(dict.fromkeys(finding for each in reversed(found) for finding in each))


def _version(node: Node, client: str) -> Iterator[Finding]:
    """Talos asks for a client of its own version. Within a minor version the flags and documents are the same."""
    version = talos_of(node).version
    if minor(version) != minor(client):
        problem = f"cluster.talos.version: {version} does not match talosctl {client}, which checks the patches"
        yield Finding(problem, "run `kubewright setup --stack NAME`, which installs that version", blocking=False)


def _mounts(job: Job, node: Node) -> Iterator[Finding]:
    for disk in node.disks:
        if not disk.mount or volume_name(disk):
            continue
        key, better = job.plan.key(node, f"disks.{disk.name}.mount"), f"/var/mnt/{disk.name}"
        if not disk.mount.startswith("/var/") or disk.mount.startswith("/var/mnt/"):
            yield Finding(f"{key}: Talos cannot mount a disk at {disk.mount}", f"use {better}")
        else:
            problem = f"{key}: Talos will not grow a file system at {disk.mount} when its disk grows"
            yield Finding(problem, f"a new disk at {better} would grow", blocking=False)


def _config(job: Job, node: Node) -> Iterator[Finding]:
    if verdict := judge(job.source(node, source), node, job.identity):
        yield Finding(*verdict.told(job.plan, node))
