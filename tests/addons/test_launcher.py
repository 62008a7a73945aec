"""The launcher of the Kubernetes provider, around a program that writes its kubeconfig as the provider does."""

import os
import shutil
import signal
import subprocess
import sys

from kubewright.tools.plugins import kubernetes
from tests.lab import wait_for

PROVIDER = """#!/bin/sh
file=$(mktemp "$TMPDIR/kubeconfigXXXXXX")
echo "$1" >"$file"
echo "$file"
read -r _
"""


def test_the_kubeconfig_stays_readable_has_no_name_and_goes_with_a_killed_provider(tmp_path):
    launcher = shutil.copy(kubernetes.__file__, tmp_path / "pulumi-resource-kubernetes")
    (tmp_path / "provider").write_text(PROVIDER)
    (tmp_path / "provider").chmod(0o755)
    (temporary := tmp_path / "tmp").mkdir()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen(
        [sys.executable, "-I", launcher, "a key"], env=os.environ | {"TMPDIR": str(temporary)}, **options
    ) as provider:
        file = temporary / provider.stdout.readline().strip()
        wait_for(file.is_symlink, "the file to lose its name")
        assert file.read_text() == "a key\n"
        os.killpg(provider.pid, signal.SIGKILL)
        assert provider.stdout.read() == ""
    wait_for(lambda: not list(temporary.iterdir()), "the folder to go")
