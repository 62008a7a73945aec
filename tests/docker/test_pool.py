"""`VmPool` alone, in containers."""

import subprocess

import pytest

from tests.components.test_pool import EXAMPLE, SECOND, write
from tests.lab import Project


@pytest.mark.slow
def test_on_docker_the_outputs_log_in_and_a_resize_keeps_the_machine(docker, tmp_path):
    other = 'first_address="10.213.7.11", network={"subnet": "10.213.7.0/24", "gateway": "10.213.7.1"}'
    program = EXAMPLE + SECOND.replace("EDITS", other)
    project = Project(tmp_path / "project", {}, program=program)
    project.up("--skip-preview")
    outputs = project.outputs()
    (key := tmp_path / "key").touch(0o600)
    key.write_text(outputs["sshKey"])
    (hosts := tmp_path / "known_hosts").write_text(outputs["knownHosts"])
    ssh = ["ssh", "-F", "none", "-i", key, f"-oUserKnownHostsFile={hosts}", "-oStrictHostKeyChecking=yes"]
    assert subprocess.check_output([*ssh, "root@10.213.9.12", "hostname"], text=True) == "dev-web-vm-2\n"
    assert project.kubewright("ssh", "vm-1", "--cluster", "db", "hostname").stdout == "dev-db-vm-1\n"
    assert "dev-web: healthy" in project.kubewright("status", "--strict", "--cluster=web").stdout

    inspect = ["docker", "inspect", "--format={{.Id}} {{.HostConfig.Memory}}", "dev-db-vm-1"]
    before = subprocess.check_output(inspect, text=True).split()
    write(project, program.replace("count=1,", 'count=1, memory="2Gi",'))
    project.up("--skip-preview")
    assert subprocess.check_output(inspect, text=True).split() == [before[0], str(2 << 30)]
    project.assert_no_changes()
    project.destroy()
    assert subprocess.check_output(["docker", "ps", "--all", "--quiet"]) == b""
