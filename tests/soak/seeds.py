"""One seed of the soak: an edit or a chore on a running cluster, cut short while machines fail, and then finished.

A seed fixes the choices, and each moment as a line of output and a delay. What runs just then depends on the machine.
"""

import json
import random
import re
import subprocess
from contextlib import ExitStack, suppress

from tests.edits import REFUSED_LATE, random_edit
from tests.lab.processes import kubectl, wait_for

PER_CLUSTER = 10  # seeds, each of which goes on from the one before
OLD, NEW = "1.34.0", "1.34.3"
UP = ("pulumi", "--non-interactive", "up", "--yes", "--skip-preview")
_COMING = [" creating", " created", ": (joining|starting the cluster)", ": (joined|the API is up)"]
_GOING = [": draining", ": (removed from etcd|Node deleted)", " deleting"]
# What follows a node's name in the output, at each stage of an action.
CUES = {
    "add": _COMING,
    "remove": _GOING,
    "rebuild": [*_GOING, *_COMING, ": rebuilt"],
    "restart": [": draining", ": (restarting|changing)", ": back in service"],
    "upgrade": [": draining", ": changing", ": back in service"],
    "migrate": [": draining", ": migrating", ": back in service"],
    "update": [": (labels|updating)"],
}


class Soak:
    """`make` takes a Kubernetes version and a Random, and gives a Site that has no machine yet."""

    def __init__(self, make):
        self._make, self._stack, self._site, self._number = make, ExitStack(), None, None

    def play(self, seed):
        rng, number = random.Random(seed), seed // PER_CLUSTER
        # kubeadm takes minutes to upgrade a control plane, so only every other cluster has an upgrade ahead.
        version = OLD if number % 2 else NEW
        try:
            if number != self._number:
                self.close()
                self._site, self._number = self._stack.enter_context(self._make(version, random.Random(number))), number
                Seed(self._site, rng).found()
            Seed(self._site, rng).play(last=seed % PER_CLUSTER == PER_CLUSTER - 1)
        except BaseException:
            self._number = None  # the next seed gets a new cluster
            raise

    def close(self):
        if self._number is not None:
            self._site.destroy()
        self._stack.close()


class Seed:
    def __init__(self, site, rng):
        self.site, self.project, self.rng = site, site.project, rng

    def found(self):
        names = [node["name"] for node in self._plan()["nodes"]]
        self._troubled(UP, [name + cue for name in names for cue in _COMING], [self._cut_power])
        self._up()
        self._assert_as_planned()

    def play(self, last):
        with self.site.writing():
            if last and self.project.config["cluster"]["kubernetesVersion"] != NEW:
                self._edit(kubernetesVersion=NEW)  # chance alone leaves whole soaks without an upgrade
            else:
                self.rng.choices([self._edit, self._repair, self._stop_and_start], [7, 2, 1])[0]()
            self._assert_as_planned()

    def _edit(self, **cluster):
        project, before, changes = self.project, self.project.config, None
        while not changes:
            project.config = random_edit(before, self.rng)
            project.config["cluster"] |= cluster
            changes = project.config != before and (self._plan() or {}).get("changes")
        print(json.dumps(project.config), *changes, sep="\n", flush=True)
        cues = [change["node"] + cue for change in changes if change.get("node") for cue in CUES[change["action"]]]
        self._troubled(UP, cues, [self._cut_power, self._cut_power, self._delete_worker])
        # Go on, or take the edit back. If the one is refused, the other must do.
        first, second = (before, project.config) if self.rng.random() < 0.4 else (project.config, before)
        print("taking it back" if first is before else "going on", flush=True)
        project.config = first
        if not (self._plan() and self._up(unless=REFUSED_LATE)):
            print("that is refused", flush=True)
            project.config = second
            self._up()

    def _repair(self):
        for fault in self.rng.sample([self._cut_power, self._delete_worker, self._cordon], 2)[::-1]:
            fault()
        command = ("kubewright", "repair", "--yes")
        self._troubled(command, ["A repair will", "Updating", ": (powering on|uncordoned|joining)"], [self._cut_power])
        self.project.kubewright(*command[1:])

    def _stop_and_start(self):
        for command, cue in ((("stop", "--yes"), ": shutting down"), (("start",), ": powering on")):
            self._troubled(("kubewright", *command), [cue], [self._cut_power])
            self.project.kubewright(*command)

    def _troubled(self, command, cues, faults):
        """At a cue, one or two machines fail, and the command is killed or interrupted at once or soon after."""
        rng = self.rng
        cue = rng.choice(cues) if cues and (command != UP or rng.random() < 0.85) else "Updating"
        delay, more = (rng.choice([0, rng.uniform(0, 2), rng.uniform(0, 10)]) for _ in range(2))
        chosen, gently = rng.choices(faults, k=rng.choice([1, 1, 2])), rng.random() < 0.3
        print(f"{' '.join(command)}: {delay:.1f} s after {cue!r}", flush=True)
        with self.project.start(*command) as run:
            run.wait_until(lambda: re.search(cue, run.output) or run.process.poll() == 0, repr(cue), 900)
            assert not _exit_code(run, delay), run.output
            for fault in chosen:
                fault()
            if gently:
                run.interrupt()  # Pulumi lets a step finish, and people lose patience
            _exit_code(run, more)
            run.kill()
        assert "Traceback" not in run.output or gently, run.output
        self.project.pulumi("cancel", "--yes", check=False)

    def _victim(self, what, names):
        place = self.rng.random()  # drawn also where there is no victim, so that the later choices stay
        for name in sorted(names)[int(place * len(names)) :][:1]:
            print(what, name, flush=True)
            yield name

    def _cut_power(self):
        for name in self._victim("cutting the power of", self.site.running()):
            self.site.cut_power(name)

    def _delete_worker(self):
        """No control plane: with one lost in the middle of a wave, only a restore helps."""
        for name in self._victim("deleting", [name for name in self.site.running() if "control" not in name]):
            self.site.delete(name)

    def _cordon(self):
        for name in self._victim("cordoning", self.site.running()):
            self.project.kubectl("cordon", name, "--request-timeout=5s", check=False)  # the API may be down by now

    def _plan(self):
        """None where the stack file is refused."""
        project = self.project
        done = project.kubewright("plan", project.stack_file.name, "--stack", project.stack, "--json", check=False)
        assert "Traceback" not in done.stdout, done.stdout
        return None if done.returncode else json.JSONDecoder().raw_decode(done.stdout, done.stdout.index("{\n"))[0]

    def _up(self, unless=None):
        """One more does it, but for two cases that docs/changing.md has."""
        done = self.project.up("--skip-preview", "--refresh", check=False)
        if "due to unreachable cluster" in done.stdout:
            self.project.kubewright("start", check=False)  # which fails where a machine is gone
            kubeconfig = self.project.folder / "started.kubeconfig"
            self.project.kubewright("kubeconfig", kubeconfig)
            ask = ("get", "--raw=/readyz", "--request-timeout=5s")
            wait_for(lambda: kubectl(kubeconfig, *ask, check=False) == "ok", "the API", 180)
            kubeconfig.unlink()
            done = self.project.up("--skip-preview", "--refresh", check=False)
        if "is out of service and has a later wave" in done.stdout:
            done = self.project.up("--skip-preview", check=False)
        assert done.returncode == 0 or (unless and re.search(unless, done.stdout)), done.stdout
        return done.returncode == 0

    def _assert_as_planned(self):
        nodes = self.project.outputs()["nodes"]
        roles = ([node["name"] for node in nodes if node["role"] == role] for role in ("control-plane", "worker"))
        self.site.assert_members(*roles)
        self.project.kubewright("status", "--strict")


def _exit_code(run, patience):
    """None while it runs."""
    with suppress(subprocess.TimeoutExpired):
        return run.process.wait(patience)
