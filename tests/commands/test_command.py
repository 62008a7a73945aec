import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubewright.model import client_configs
from kubewright.operations.cli.main import main
from kubewright.tools import node_image
from kubewright.tools.setup import environment
from tests.lab import Project
from tests.model.samples import plan
from tests.proxmox.bench import LINUX, job_for


def test_a_set_up_error_inside_a_step_is_its_message_and_the_next_command(monkeypatch, capsys):
    monkeypatch.setattr("kubewright.operations.steps.prepare.prepare", lambda live: node_image.prepare("1.2.3"))
    monkeypatch.setattr(sys, "argv", ["kubewright", "step", "prepare"])
    monkeypatch.setattr(sys, "stdin", io.StringIO(job_for(LINUX).model_dump_json()))
    with pytest.raises(SystemExit, match="1"):
        main()
    line, advice = capsys.readouterr().err.splitlines()
    assert line.startswith("There is no node image for Kubernetes 1.2.3")
    assert advice.startswith("Next: ")


def test_an_activated_shell_uses_the_credentials_that_were_just_written(lab, tmp_path):
    kinds = ("kubeconfig", "talosconfig")
    outputs = {
        kind: getattr(client_configs, kind)(plan({"cluster.name": "mine"}), "ca", "crt", "key") for kind in kinds
    }
    program = f"import pulumi\nfor name, text in {json.dumps(outputs)}.items():\n    pulumi.export(name, text)\n"
    project = Project(tmp_path, {}, program=program)
    project.up("--skip-preview")
    activated = environment.shell(project.folder)
    env = project.env | {"HOME": str(tmp_path)} | {kind.upper(): activated[kind.upper()] for kind in kinds}
    (below := tmp_path / "charts").mkdir()

    def shell(line):
        done = subprocess.run(line.split(), cwd=below, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert "unset KUBECONFIG" in shell("kubewright kubeconfig --merge --stack dev")
    assert not os.path.lexists(env["KUBECONFIG"])
    for kind in kinds:
        shell(f"kubewright {kind} --stack dev")
        assert Path(env[kind.upper()]).read_text() == outputs[kind]
    assert "mine" in shell("kubectl config current-context")
