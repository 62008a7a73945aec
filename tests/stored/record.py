"""Records the state of the stacks in stacks/. The steps are skipped, since only their inputs are stored.

Each file has a `config`, and `runs`: an `up` each, after its `edits`, that fails at the step `stopsAt` if it names one.
"""

import json
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from kubewright.model.run import Job, unpacked
from kubewright.operations.recovery import backup_file
from tests import lab
from tests.addons import cilium_operator
from tests.lab.certificates import Certificates
from tests.lab.control_plane import start_api_server, start_etcd
from tests.lab.processes import kubectl
from tests.libvirt.stacks import idle_image
from tests.proxmox.double import Pve
from tests.proxmox.guests import ip
from tests.stored.surroundings import PASSPHRASE, surroundings
from tests.talos.double.factory import Factory

STACKS = Path(__file__).with_name("stacks")
QUEUE = {"weight": {"type": "integer"}, "reclaimable": {"type": "boolean"}, "capability": cilium_operator.SELECTOR}
QUEUES = cilium_operator.definition("scheduling.volcano.sh", "v1beta1", "Queue", "queues", QUEUE)
# In the place of `kubewright`. Bootstrap hands over its input, and waits for an API server with that identity.
IDLE = """#!/bin/sh
cat >"input-$$"
[ "$1" = step ] || exit 0
[ "$2" != "$STOPS_AT" ] || exit 1
[ "$2" = bootstrap ] || exit 0
mv "input-$$" job.json
until [ -e bootstrapped ]; do sleep 0.2; done
"""


def _hypervisor(project, folder, stack):
    if "docker" in project.config:
        stack.enter_context(lab.docker())
    elif "libvirt" in project.config:
        idle_image(project.folder / "idle.qcow2")
        for bridge in ("vmbr0", "vmbr1"):
            ip(f"link add {bridge} up type bridge")
            stack.callback(ip, f"link delete {bridge}")
    else:
        (pve := stack.enter_context(Pve(folder / "pve"))).connect(project)
        for host in pve.hosts.values():
            host.mtus["vmbr1"] = 9000
        if "talos" in project.config["cluster"]:
            project.set("cluster.talos.factory", stack.enter_context(Factory(folder)).url)


def _api_server(job, folder, stack):
    """At the cluster's endpoint, with the CRDs that the add-ons' pods would register."""
    address, authority = urlsplit(job.plan.endpoint).hostname, job.identity.kubernetes
    ip(f"address add {address}/32 dev lo")
    stack.callback(ip, f"address delete {address}/32 dev lo")
    certificates = Certificates.create(folder / "pki", [address], authority.certificate, authority.key)
    etcd = stack.enter_context(start_etcd(folder))
    server = start_api_server(folder, certificates, [etcd.url], address=address)
    stack.callback(server.kill)
    (kubeconfig := folder / "kubeconfig").write_text(certificates.kubeconfig(server.url))
    kubectl(kubeconfig, "apply", "-f", "-", stdin=f"{cilium_operator.CRDS}---\n{yaml.safe_dump(QUEUES)}")


def _up(project, stops_at, folder, stack):
    job, done = project.folder / "job.json", project.folder / "bootstrapped"
    project.env["STOPS_AT"] = stops_at
    with project.start_up() as run:
        run.wait_until(job.exists, "bootstrap", 600)
        if "addons" in project.config and not done.exists():
            _api_server(Job.model_validate_json(unpacked(job.read_text())), folder, stack)
        done.touch()
        assert bool(run.wait()) == bool(stops_at), run.output
        assert not stops_at or f"exec kubewright step {stops_at}" in run.output, run.output


def record(name, target):
    recipe, path = yaml.safe_load((STACKS / f"{name}.yaml").read_text()), target / f"{name}.backup"
    assert not path.exists(), f"{path} is a record, and is never rewritten"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        project = lab.Project(folder / "project", recipe["config"], stack="lab")
        _hypervisor(project, folder, stack)
        stack.enter_context(surroundings(project))
        (idle := folder / "kubewright").write_text(IDLE)
        idle.chmod(0o755)
        project.env |= {"PATH": f"{folder}:{project.env['PATH']}", "PULUMI_SKIP_CHECKPOINTS": "true"}
        for run in recipe["runs"]:
            for key, value in run.get("edits", {}).items():
                project.set(key, value)
            _up(project, run.get("stopsAt", ""), folder, stack)
        state = json.loads(project.pulumi("stack", "export", "--show-secrets").stdout)
        for resource in state["deployment"]["resources"]:
            for key in ("sourcePosition", "stackTrace"):  # paths of the recording machine
                resource.pop(key, None)
        text = json.dumps(state)
        for own in (Path.home(), Path(__file__).parents[2], tempfile.gettempdir()):
            assert not (found := re.findall(f".{{40}}{re.escape(str(own))}/.{{40}}", text)), found
        stack_file = yaml.safe_dump({"config": project.config}).encode()
        backup_file.write(backup_file.Backup(datetime.now(UTC), state, stack_file, None), path, PASSPHRASE)
        if "csi" in project.config.get("addons", {}):  # whose values hold a digest of this file
            (target / name).mkdir()
            shutil.copy(project.folder / project.config["proxmox"]["caFile"], target / name)


if __name__ == "__main__":
    for name in sys.argv[2:] or sorted(path.stem for path in STACKS.glob("*.yaml")):
        record(name, Path(sys.argv[1]))
