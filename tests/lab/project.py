"""A scratch Pulumi project, driven through the real command line."""

import copy
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from kubewright.tools.setup.store import NO_SIDECARS
from tests.lab.namespaces import SCRATCH, require_lab
from tests.lab.processes import Daemon, kubectl, tail

PREFIX = "kubewright:"
PROGRAM = "from kubewright.stacks import main\n\nmain()\n"


class Project:
    """`config` holds the stack file's sections without their prefix, and is written out before every command."""

    def __init__(self, folder, config, stack="dev", program=None, name="kubewright"):
        require_lab()
        self.folder = Path(folder).resolve()
        self.stack = stack
        self.stack_file = self.folder / f"Pulumi.{stack}.yaml"
        self.config = copy.deepcopy(config) if isinstance(config, dict) else _sections(Path(config))
        self.state = self.folder / ".state"
        self.state.mkdir(parents=True, exist_ok=True)
        (self.folder / "Pulumi.yaml").write_text(yaml.safe_dump({"name": name, "runtime": "python"}))
        (self.folder / "__main__.py").write_text(program or PROGRAM)
        self.env = os.environ | {
            "PULUMI_BACKEND_URL": f"file://{self.state}{NO_SIDECARS}",
            "PULUMI_CONFIG_PASSPHRASE": "a passphrase for tests",
            "PULUMI_STACK": stack,
            "KUBEWRIGHT_BACKUP_PASSPHRASE": "another one, for backups",
            "NO_COLOR": "1",
            "TMPDIR": str(SCRATCH),
        }
        self._log = self.folder / "pulumi.log"
        self._log.touch()
        self._kubeconfig = None
        self._save()

    @property
    def log(self):
        """All that Pulumi and `kubewright` printed, except the secrets that `outputs` asked for."""
        return self._log.read_text(errors="replace")

    def set(self, path, value):
        """`path` is dotted, or a tuple of keys when one of them holds a dot."""
        parent, key = self._find(path)
        parent[key] = value
        self._save()

    def unset(self, path):
        parent, key = self._find(path)
        del parent[key]
        self._save()

    def set_secret(self, path, value):
        first, *rest = _keys(path)
        key = _qualified(first) + "".join(f"[{json.dumps(part)}]" for part in rest)
        self.pulumi("config", "set", "--secret", "--path", key, stdin=value)

    def pulumi(self, *args, check=True, stdin=None, timeout=1800):
        """Returns a CompletedProcess whose `stdout` holds both streams."""
        __tracebackhide__ = True
        self._prepare()
        done = self._run(["pulumi", "--non-interactive", *args], check, stdin, timeout)
        if args[0] == "config":
            self.config = _sections(self.stack_file)
        return done

    def up(self, *flags, check=True):
        __tracebackhide__ = True
        return self.pulumi("up", "--yes", *flags, check=check)

    def up_without_steps(self, deeds=False):
        """Makes the machines and a whole state, for machines in which nothing runs. A preview runs no step."""
        (idle := self.folder / ".idle/kubewright").parent.mkdir(exist_ok=True)
        real = f'[ "$1" = deed ] && exec {shutil.which("kubewright")} deed\n' if deeds else ""
        idle.write_text(f"#!/bin/sh\n{real}cat >/dev/null\n")
        idle.chmod(0o755)
        env = self.env
        self.env = env | {"PATH": f"{idle.parent}:{env['PATH']}", "PULUMI_SKIP_CHECKPOINTS": str(not deeds)}
        self.up("--skip-preview")
        self.env = env

    def start_up(self, *flags):
        """`pulumi up` in the background. It skips the preview, so that output is of the real thing."""
        return self.start("pulumi", "--non-interactive", "up", "--yes", "--skip-preview", *flags)

    def start(self, *command):
        self._prepare()
        return self._start(command)

    def preview(self, *flags, check=True):
        __tracebackhide__ = True
        return self.pulumi("preview", *flags, check=check)

    def assert_no_changes(self, refresh=False):
        __tracebackhide__ = True
        self.preview("--expect-no-changes", "--diff", *(["--refresh"] if refresh else []))

    def destroy(self, *flags, check=True):
        __tracebackhide__ = True
        return self.pulumi("destroy", "--yes", "--skip-preview", *flags, check=check)

    def outputs(self):
        return json.loads(self._quietly("stack", "output", "--json", "--show-secrets"))

    def resources(self):
        """With their secrets, which stay out of the log."""
        return json.loads(self._quietly("stack", "export", "--show-secrets"))["deployment"]["resources"]

    def state_text(self):
        """Every file of the state store as it lies on disk, history and backups included."""
        files = sorted(path for path in self.state.rglob("*") if path.is_file())
        return "\n".join(path.read_text(errors="replace") for path in files)

    def expire_certificates(self):
        """Time cannot be moved here, so the state gets old dates. Only a refresh makes the tls provider see them."""
        state = json.loads(self._quietly("stack", "export"))
        for resource in state["deployment"]["resources"]:
            if resource["urn"].endswith("::cluster-intent"):
                for side in (resource["inputs"], resource["outputs"]):
                    side["stdin"] = re.sub(r'"renew_before":"[^"]+"', '"renew_before":"2020-01-01"', side["stdin"])
            if resource["type"].endswith(":LocallySignedCert"):
                resource["outputs"]["validityEndTime"] = "2020-01-01T00:00:00Z"
        self.pulumi("stack", "import", stdin=json.dumps(state))

    def lose_state(self):
        """The store and its passphrase go; a new, empty stack takes their place."""
        shutil.rmtree(self.state)
        self.state.mkdir()
        self.stack_file.unlink()
        self.env["PULUMI_CONFIG_PASSPHRASE"] += " anew"
        self._prepare()

    def kubeconfig(self):
        """A file with the stack's output, read again after each Pulumi command that may have changed it."""
        if not self._kubeconfig:
            path = self.folder / "kubeconfig"
            path.touch(0o600)
            path.write_text(self.outputs()["kubeconfig"])
            self._kubeconfig = path
        return self._kubeconfig

    def kubectl(self, *args, stdin=None, check=True):
        __tracebackhide__ = True
        return kubectl(self.kubeconfig(), *args, stdin=stdin, check=check)

    def kubewright(self, *args, check=True, stdin=None, timeout=1800):
        __tracebackhide__ = True
        self._prepare()
        return self._run(["kubewright", *args], check, stdin, timeout)

    def _find(self, path):
        *parents, last = _keys(path)
        node = self.config
        for key in parents:
            node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
        return node, int(last) if isinstance(node, list) else last

    def _save(self):
        document = yaml.safe_load(self.stack_file.read_text()) if self.stack_file.exists() else {}
        # Through JSON, so that a value used twice does not become a YAML alias.
        document["config"] = json.loads(json.dumps({_qualified(key): value for key, value in self.config.items()}))
        self.stack_file.write_text(yaml.safe_dump(document, sort_keys=False))

    def _prepare(self):
        if not any(self.state.glob(f".pulumi/stacks/*/{self.stack}.json*")):
            self._quietly("stack", "init", self.stack)
        self._save()

    def _quietly(self, *args):
        command = ["pulumi", "--non-interactive", *args]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"`{' '.join(command)}` failed:\n{tail(done.stderr)}"
        return done.stdout

    def _start(self, command, stdin=None):
        if {"up", "restore"} & set(command):
            self._kubeconfig = None
        with self._log.open("a") as log:
            print("$", *command, file=log)
        with tempfile.TemporaryFile("w+") as source:
            source.write(stdin or "")
            source.seek(0)
            return Daemon(command, self._log, env=self.env, cwd=self.folder, stdin=source)

    def _run(self, command, check, stdin, timeout):
        __tracebackhide__ = True
        command = [str(part) for part in command]
        with self._start(command, stdin) as run:
            code = run.wait(timeout)
        if check and code:
            raise AssertionError(
                f"`{' '.join(command)}` exited {code}; all of it is in {self._log}\n{tail(run.output)}"
            )
        return subprocess.CompletedProcess(command, code, run.output, "")


def _keys(path):
    return path.split(".") if isinstance(path, str) else list(path)


def _qualified(key):
    return key if ":" in key else PREFIX + key


def _sections(stack_file):
    config = yaml.safe_load(stack_file.read_text()).get("config") or {}
    return {key.removeprefix(PREFIX): value for key, value in config.items()}
