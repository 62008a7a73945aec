"""The real commands and Pulumi, with state and backups on a real S3 server. The machines are the Proxmox double's."""

import base64
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import urllib3

from kubewright.operations.clients.certificates import client_context
from kubewright.operations.project import stack_state
from kubewright.tools import node_image
from tests.lab import Daemon, Project, wait_for
from tests.lab.certificates import Certificates
from tests.lab.control_plane import when_ready
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import SECRET, TOKEN, Pve

pytestmark = pytest.mark.slow

ADDRESS = LINUX["pools"]["control"]["firstAddress"]
# The kernel's own count, from the exec on. getrusage would include the process that started this one.
MEASURED = """
import atexit
from kubewright.operations.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read()))
main()
"""


class OffSite(Project):
    def __init__(self, folder, pve, s3, store):
        access = {"proxmox.endpoint": pve.endpoint, "proxmox.caFile": str(pve.ca_file), "pools.work.count": 0}
        super().__init__(folder, edited(LINUX, access))
        self.env |= s3.env | {"PROXMOX_VE_API_TOKEN": TOKEN, "KUBEWRIGHT_PROXMOX_CA": str(pve.ca_file)}
        # As docs/ci.md spells it.
        self.env["PULUMI_BACKEND_URL"] = f"s3://{store}?region=us-east-1&endpoint={s3.host}&s3ForcePathStyle=true"
        self.pulumi("stack", "init", self.stack)

    def _prepare(self):
        self._save()

    def steps_do(self, script=""):
        """Nothing runs in the double's VMs, so a script takes the place of the steps."""
        (idle := self.folder / ".idle/kubewright").parent.mkdir(exist_ok=True)
        real = f'exec {sys.executable} -c "from kubewright.operations.cli.main import main; main()" "$@"'
        idle.write_text(f"#!/bin/sh\ncase $1 in step|deed) cat >/dev/null ;; *) {real} ;; esac\n{script}\nexit 0\n")
        idle.chmod(0o755)
        self.env["PATH"] = f"{idle.parent}:{os.environ['PATH']}"

    def measured(self, *arguments):
        output = self._run([sys.executable, "-c", MEASURED, *arguments], True, None, 1800).stdout
        return int(re.search(r"VmHWM:\s*(\d+) kB", output)[1]) // 1024


@pytest.fixture
def pve(lab, tmp_path):
    (tmp_path / "pve").mkdir()
    with Pve(tmp_path / "pve") as double:
        yield double


def test_of_two_ups_at_once_only_one_works(pve, s3, tmp_path):
    first = OffSite(tmp_path / "first", pve, s3, store := s3.bucket())
    first.steps_do(f'[ "$2" = prepare ] && echo >>{tmp_path}/entered && until [ -e {tmp_path}/go ]; do sleep 1; done')
    (second := tmp_path / "second").mkdir()
    for name in ("Pulumi.yaml", "Pulumi.dev.yaml", "__main__.py"):
        (second / name).write_bytes((first.folder / name).read_bytes())

    def up(folder, log):
        command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"]
        return stack.enter_context(Daemon(command, tmp_path / log, env=first.env, cwd=folder))

    with ExitStack() as stack:
        runs = [up(first.folder, "a.log"), up(second, "b.log")]
        wait_for(lambda: (tmp_path / "entered").exists() or not any(run.running for run in runs), "a step", 300)
        if not any(run.running for run in runs):  # each saw the other's lock, and gave way
            runs.append(up(first.folder, "c.log"))
            wait_for((tmp_path / "entered").exists, "a step", 300)
        runs.append(late := up(second, "late.log"))
        late.wait()
        (tmp_path / "go").touch()
        losers = [run for run in runs if run.wait()]
    assert len(losers) == len(runs) - 1 and late in losers
    assert all("the stack is currently locked" in run.output for run in losers)
    assert (tmp_path / "entered").read_text() == "\n"
    assert [vm.name for vm in pve.vms.values()] == ["lab-control-1"]
    assert not [key for key in s3.keys(store) if "/locks/" in key]
    state = s3.client.get_object(Bucket=store, Key=".pulumi/stacks/kubewright/dev.json")["Body"].read().decode()
    assert "cluster-healthy" in state and SECRET not in state and "PRIVATE KEY" not in state
    first.assert_no_changes()


@contextmanager
def etcd_of(project, mebibytes):
    """A real etcd where the Plan has its control plane, full of data that cannot be compressed."""
    state = {"deployment": {"resources": project.resources()}}
    authority = stack_state.cluster_in(state, None).history.job.identity.etcd
    pki = Certificates.create(project.folder / "pki", [ADDRESS], authority.certificate, authority.key)
    url = f"https://{ADDRESS}:2379"
    command = [node_image.binary("etcd"), f"--data-dir={project.folder}/etcd", "--unsafe-no-fsync"]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--quota-backend-bytes={8 << 30}"]
    peer = f"http://{ADDRESS}:2380"
    command += [
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    command += [f"--cert-file={pki.server}", f"--key-file={pki.server_key}", "--snapshot-count=100"]
    subprocess.run(["ip", "address", "add", ADDRESS, "dev", "lo"], check=True)
    try:
        with Daemon(command, project.folder / "etcd.log") as etcd:
            when_ready(etcd, None, ["--cacert", pki.ca, f"{url}/health"])
            pool = urllib3.PoolManager(ssl_context=client_context(authority, "test"))
            value = base64.b64encode(random.Random(1).randbytes(1 << 20)).decode()
            for number in range(mebibytes):
                body = f'{{"key": "{number:08}", "value": "{value}"}}'
                wait_for(lambda body=body: pool.request("POST", f"{url}/v3/kv/put", body=body).status == 200, "a put")
            yield
    finally:
        subprocess.run(["ip", "address", "del", f"{ADDRESS}/32", "dev", "lo"], check=True)


def test_the_timers_command_backs_up_and_the_backup_adopts(pve, s3, tmp_path):
    project, bucket = OffSite(tmp_path / "my clusters", pve, s3, s3.bucket()), s3.bucket()
    project.steps_do()
    project.up("--skip-preview")
    project.kubewright("init", ".", "--stack=dev", "--systemd")
    (unit,) = project.folder.glob("systemd/*.service")
    command = shlex.split(re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1].replace("$$", "$"))
    env = project.env | {"PATH": os.defpath, "KUBEWRIGHT_BACKUPS": f"s3://{bucket}/dev/", "KUBEWRIGHT_KEEP": "1"}
    with etcd_of(project, 1):
        for _ in range(2):
            said = subprocess.check_output(command, cwd=project.folder, env=env, text=True)
    assert [line.split()[0] for line in said.splitlines()] == ["Wrote", "Verified", "Deleted"]
    (key,) = s3.keys(bucket)
    anew = OffSite(tmp_path / "anew", pve, s3, s3.bucket())
    assert "The preview is empty" in anew.kubewright("adopt", f"s3://{bucket}/{key}").stdout
    assert anew.outputs() == project.outputs()


def test_2_gib_of_etcd_take_under_300_mib_and_a_kill_leaves_no_copy(pve, s3, tmp_path):
    project, url = OffSite(tmp_path / "project", pve, s3, s3.bucket()), f"s3://{s3.bucket()}/big.backup"
    (temporary := tmp_path / "tmp").mkdir()
    project.env["TMPDIR"] = str(temporary)
    project.steps_do()
    project.up("--skip-preview")
    peaks = {}

    def big_files():
        return [path for path in temporary.rglob("*") if path.is_file() and path.stat().st_size > 1 << 20]

    def holds_a_snapshot(run):
        with suppress(OSError):
            return any(path.stat().st_size > 9 << 20 for path in Path(f"/proc/{run.process.pid}/fd").iterdir())

    with etcd_of(project, 2048):
        with project.start("kubewright", "backup", url) as run:
            run.wait_until(lambda: holds_a_snapshot(run), "a part of the snapshot")
            run.kill()
        assert big_files() == []
        peaks["backup"] = project.measured("backup", url)
    shutil.rmtree(project.folder / "etcd")
    peaks["verify"] = project.measured("backup", "--verify", url)
    project.destroy()
    given = '"$KUBEWRIGHT_RESTORE_SNAPSHOT"'
    project.steps_do(
        f'[ "$2" = bootstrap ] && wc -c <{given} >{tmp_path}/size && find {temporary} -size +2M >{tmp_path}/seen'
    )
    peaks["restore"] = project.measured("restore", url)
    print("Peak memory in MiB:", peaks)
    assert int((tmp_path / "size").read_text()) > 2 << 30
    assert (tmp_path / "seen").read_text() == ""
    assert max(peaks.values()) < 300, peaks
    project.assert_no_changes()
    s3.client.delete_object(Bucket=url.split("/")[2], Key="big.backup")
