"""What the distributions that run on an ordinary Linux, reached over SSH, have in common."""

from collections.abc import Iterable, Mapping

import yaml

from kubewright.model import cloud_init
from kubewright.model.errors import NodeError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.clients.ssh import Ssh, WrongHostKey
from kubewright.operations.distributions import linux_cards, linux_cloud_init, linux_disks, linux_settings
from kubewright.operations.distributions.base import Distribution, Presence
from kubewright.operations.distributions.linux_scripts import LOGS, answers, ask, detached, lines
from kubewright.operations.distributions.linux_settings import Setting
from kubewright.operations.reporting.progress import say

# cloud-init's last stage has a job from the start of a boot until it ends, and none if it found no seed.
_BOOTING = "case $(systemctl list-jobs --no-legend 2>&1 || true) in *cloud-final*) echo booting; exit ;; esac"
_PRESENCES = {"blank": Presence.BLANK, "partial": Presence.PARTIAL, "member": Presence.MEMBER}


class Linux(Distribution):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.ssh = Ssh(job.identity)
        self.timeout = self.plan.rollout.timeout

    def show(self, node: Node, secrets: bool) -> str:
        from kubewright.model import placeholders  # with it comes the planner, which no step needs

        if secrets:
            return cloud_init.user_data(self.plan, node, self.job.identity)
        return "#cloud-config\n" + yaml.safe_dump(placeholders.cloud_config(self.plan, node))

    def presence(self, node: Node, script: str) -> Presence:
        """Once the machine has booted, `script` prints blank, partial or member; anything else means "ask again"."""
        try:
            answer = self.ssh.run(node, "probe", lines(_BOOTING, script), timeout=30).out
        except WrongHostKey:
            raise
        except NodeError:
            return Presence.UNREACHABLE
        return _PRESENCES.get(answer.strip(), Presence.UNREACHABLE)

    def ask(self, node: Node, questions: Mapping[str, str], first: str = "", timeout: float = 0) -> dict[str, str]:
        """The output of each command, in one round trip."""
        return answers(self.ssh.run(node, "inspection", lines(first, ask(questions)), timeout or self.timeout + 60).out)

    def work(self, node: Node, stage: str, script: str) -> None:
        """Change the node. A killed step leaves the script running, and the next one waits for it."""
        name = stage.replace(" ", "-")
        notes = f"sed -n 's/^note: //p' {LOGS}/{name}.log"
        result = self.ssh.run(node, stage, lines(detached(name, script, self.timeout), notes), 2 * self.timeout)
        for note in result.out.splitlines():
            say(node.name, note)

    def settings(self, node: Node) -> list[Setting]:
        keys = linux_settings.authorized_keys(self.plan, node, self.job.identity)
        settings = [linux_settings.hostname(node), keys, *self._hardware(node)]
        if self.plan.network.dns and not self.plan.backend_spec.containers:  # there the engine provides them
            settings.append(linux_settings.name_servers(self.plan, node))
        return [*settings, *self.site_settings(node), *linux_cloud_init.settings(self.plan, node)]

    def site_settings(self, node: Node) -> list[Setting]:
        """The clock, the CAs and the proxy, which a new machine needs before it downloads anything."""
        return linux_settings.site(self.plan)

    def outstanding(self, node: Node, settings: Iterable[Setting]) -> list[Setting]:
        return linux_settings.outstanding(settings, self.applied(node))

    def applied(self, node: Node) -> str:
        return self.ask(node, {"applied": linux_settings.APPLIED})["applied"]

    def apply(self, node: Node, stage: str, settings: Iterable[Setting], drained: bool = False) -> None:
        # Patient, because a new disk or card may arrive only with the restart that follows.
        if due := (linux_settings.outstanding if drained else linux_settings.gentle)(settings, self.applied(node)):
            self.work(node, stage, linux_settings.apply(due, patient=True))

    def before_restart(self, node: Node) -> None:
        self.apply(node, "disks and cards", self._hardware(node), drained=True)

    def wipe_data(self, node: Node) -> None:
        if node.disks:
            self.work(node, "wiping data disks", linux_disks.wipe(node))

    def _hardware(self, node: Node) -> list[Setting]:
        if self.plan.backend_spec.containers:
            return []
        return [*linux_disks.settings(node), linux_cards.setting(self.plan, node)]

    def update(self, node: Node) -> None:
        self.apply(node, "update", self.settings(node))

    def report(self, node: Node, script: str) -> str:
        """What `script` prints, or why the node cannot be asked."""
        booting = "systemctl list-jobs --no-legend 2>&1 | grep running"
        try:
            result = self.ssh.run(node, "reading logs", lines("set +e", script, booting), timeout=30, check=False)
        except NodeError as failure:
            return failure.problem
        return result.out.strip()
