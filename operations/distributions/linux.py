"""What the distributions that run on an ordinary Linux, reached over SSH, have in common."""

from collections.abc import Iterable, Mapping

import yaml

from kubewright.model import cloud_init, placeholders
from kubewright.model.errors import NodeError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.clients.ssh import Ssh, WrongHostKey
from kubewright.operations.distributions import linux_cloud_init, linux_disks, linux_settings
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
        settings = [linux_settings.hostname(node), linux_settings.authorized_keys(self.plan, self.job.identity)]
        if not self.plan.backend_spec.containers:  # there the engine provides name servers and volumes
            settings += linux_disks.settings(node)
            if self.plan.network.dns:
                settings.append(linux_settings.name_servers(self.plan, node))
        return [*settings, *linux_cloud_init.settings(self.plan, node)]

    def outstanding(self, node: Node, settings: Iterable[Setting]) -> list[Setting]:
        return linux_settings.outstanding(settings, self.ask(node, {"applied": linux_settings.APPLIED})["applied"])

    def apply(self, node: Node, stage: str, settings: Iterable[Setting]) -> None:
        # Patient, because a new disk may arrive only with the restart that follows.
        if outstanding := self.outstanding(node, settings):
            self.work(node, stage, linux_settings.apply(outstanding, patient=True))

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
