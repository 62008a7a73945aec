"""The kubeadm distribution: which script runs on which node, and when."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from kubewright.model.cloud_site import proxy_exports
from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.model.plan.kubeadm import parts
from kubewright.model.run import Job
from kubewright.model.templates import Source
from kubewright.model.versions import minor
from kubewright.operations.clients.kube import Kube
from kubewright.operations.clients.ssh import Unreachable
from kubewright.operations.distributions import linux_settings
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.kubeadm import (
    bridge,
    cluster,
    foresight,
    health,
    host,
    kubelet,
    layout,
    machine_config,
    membership,
    patched,
    pods,
    reaching,
    records,
    restoring,
    site,
    software,
    upgrades,
    validation,
    vip,
)
from kubewright.operations.distributions.kubeadm.cluster_wide import ClusterWide
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.linux import Linux
from kubewright.operations.distributions.linux_scripts import await_lock, lines, write
from kubewright.operations.distributions.linux_settings import Setting
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import NotYet, say, together, wait

_LOGS = """\
for unit in containerd kubelet; do systemctl -q is-active $unit || echo "$unit is not running"; done
for name in etcd kube-apiserver; do
  file=$(ls -t /var/log/pods/kube-system_$name-*/$name/*.log 2>/dev/null | head -n 1)
  [ -z "$file" ] || tail -n 2 "$file" | cut -d ' ' -f 4- | cut -c 1-300 | sed "s/^/$name: /"
done
journalctl -b -q --no-pager -o cat -u kubelet -n 200 | grep -v '^I[0-9]' | tail -n 6 | cut -c 1-400"""


class Kubeadm(Linux):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._provisioned: dict[str, Host] = {}

    def findings(self) -> list[Finding]:
        return foresight.findings(self)

    def show(self, node: Node, secrets: bool) -> str:
        return f"{machine_config.show(self._source(node))}---\n{super().show(node, secrets)}"

    def check_successor(self, node: Node, predecessor: Node) -> None:
        foresight.check_successor(self, node, predecessor, self._others(predecessor))

    def probe(self, node: Node) -> Presence:
        return self.presence(node, membership.PROBE)

    def provision(self, node: Node) -> None:
        self._provision(node)

    def bootstrap(self, node: Node, snapshot: Path | None) -> None:
        found = self._provision(node)
        if found is None:
            return
        restore = ""
        if snapshot:
            with snapshot.open("rb") as file:
                restore = restoring.restore(self.plan, node, self._stage(node, found, file))
        script = membership.init(self.plan, node, self._source(node), self.job.identity, found.etcd_tag, restore)
        self._kubeadm(node, "kubeadm init", script)
        if node.kubeadm or snapshot:  # a snapshot brings the notes of its own day
            self._shared.founded_by(node)

    def rehearse_restore(self, members: Sequence[Node], snapshot: IO[bytes]) -> list[str]:
        """Unpack the snapshot on a control plane as `bootstrap` would, and throw the result away."""
        wanted = minor(self.plan.kubernetes_version or "")
        for node in members:
            fits = node.is_control_plane and minor(node.kubernetes_version or "") == wanted
            if fits and self.probe(node) is Presence.MEMBER:
                image = self._stage(node, self._inspect(node), snapshot)
                self.work(node, "trying the restore", restoring.rehearse(self.plan, node, image))
                return [f"{node.name} unpacked the snapshot in a scratch folder."]
        return ["warning: the snapshot is whole, but no control plane of its Kubernetes version answers to try it on"]

    def join(self, node: Node, via: Node) -> None:
        found = self._provision(node)
        if found is None:
            return
        kube = Kube(self.job.identity.kubernetes, [via.address])
        shared = ClusterWide(self.job, kube)
        shared.move_endpoint()
        shared.publish(node)
        if node.is_control_plane:
            cluster.begin_upgrade(kube, node.kubernetes_version or "", found.etcd_tag, joining=True)
        with cluster.join_token(kube, node, self.timeout) as token:
            script = membership.join_cluster(self.plan, node, self._source(node), self.job.identity, token)
            self._kubeadm(node, "kubeadm join", script)

    def register(self, node: Node) -> None:
        script = lines(
            kubelet.configure(self.plan, self._source(node), self._inspect(node)), "systemctl restart kubelet"
        )
        self.work(node, "registration", script)
        self._await_kubelet(node, None)
        cluster.mark(self._kube, node)

    def settings(self, node: Node) -> list[Setting]:
        return [*self._blank_settings(node), *vip.settings(self.plan, node)]

    def pending(self, node: Node) -> Pending:
        answers = self._state(node)
        due = upgrades.due(node, answers, self.job.run.renew_before)
        if due.upgrade and node.image:  # before anything is drained for it
            self._require(node, foresight.needs_for_upgrade(self.plan, node, self._inspect(node)))
        own = linux_settings.pending(self.settings(node), answers["applied"])
        live = [
            *own.live,
            *site.records(self.plan, self.job.identity).due(answers["applied"]),
            reaching.wrong_names(self.plan, node, answers),
            *self._small_changes(node, answers),
        ]
        patches = None
        if patched.disrupts(edited := self._edited(node, answers)):
            self._validate(node)
            patches = f"kubeadm settings ({', '.join(edited)})"
        disruptive = (*own.disruptive, due.upgrade, due.renewal, patches)
        return Pending(tuple(filter(None, live)), tuple(filter(None, disruptive)))

    def update(self, node: Node) -> None:
        # Only with an edit of the mirrors: a node that has long ignored them is neither restarted nor refused.
        edited = self.plan.registry_mirrors and self.outstanding(node, [software.mirrors(self.plan)])
        if edited and not self._inspect(node).reads_mirrors:
            if self.plan.backend_spec.containers:
                say(node.name, "restarting containerd, to make it read the mirrors")
                self.work(node, "enabling mirrors", software.READ_MIRRORS)
            else:
                self._require(node, [f"{host.MIRRORS_SETTING}, for the mirrors"])
        answers = self._state(node)
        if reaching.wrong_names(self.plan, node, answers):
            self._reissue(node)
        for stage, script in self._small_changes(node, answers).items():
            self.work(node, stage, script)
        super().update(node)
        # After the trust store, which containerd is to read.
        if due := site.records(self.plan, self.job.identity).due(answers["applied"]):
            self._update_runtime(node, due)

    def upgrade(self, node: Node) -> None:
        self.before_restart(node)
        answers = self._state(node)
        due, edited = upgrades.due(node, answers, self.job.run.renew_before), self._edited(node, answers)
        if due.renewal:  # first, because an upgrade needs valid certificates
            self._kubeadm(node, "certificate renewal", upgrades.renew(self.plan, node, self._source(node)))
        if due.upgrade:
            self._download(node)
            found = self._inspect(node)
            self._require(node, found.lacks(self.plan, node))
            if not host.is_preinstalled(node):
                self.work(node, "limiting open files", software.CATCH_UP)
            self._validate(node)
            # The new version starts with the new patches: it may refuse a flag that the old ones have.
            if edited:
                begin = patched.records(node, self.job.identity).begin(edited)
                self.work(node, "adding files", lines(begin, patched.add_files(node)))
            self._shared.publish(node)
            version = node.kubernetes_version or ""
            first = node.is_control_plane and cluster.begin_upgrade(self._kube, version, found.etcd_tag)
            script = upgrades.upgrade(self.plan, node, self._source(node), found, first, due.new_minor)
            self._kubeadm(node, "kubeadm upgrade", script)
        if patched.disrupts(edited):
            found = self._inspect(node)
            script = patched.reconfigure(self.plan, node, self._source(node), found, self.job.identity, edited)
            self.work(node, "kubeadm settings", script)
            self._shared.publish(node)
        if due.upgrade:
            self._await_kubelet(node, node.kubernetes_version)

    def ailment(self, node: Node) -> str:
        try:
            answers = self.ask(node, health.questions(self.plan, node), timeout=45)
        except NodeError as failure:
            return failure.problem
        return "; ".join(health.ailments(node, answers))

    def step_aside(self, node: Node) -> None:
        # With nobody to take the address over, the node keeps it: its own upgrade goes through it.
        others = (other.address for other in self._others(node))
        if self.plan.network.vip and node.is_control_plane and any(map(self._kube.is_ready, others)):
            self.work(node, "handing over the API address", vip.STOP)

    def step_back(self, node: Node) -> None:
        self.update(node)

    def reset(self, node: Node) -> None:
        self._provisioned.pop(node.model_dump_json(), None)
        self.work(node, "reset", membership.reset())

    def settle(self, members: Sequence[Node]) -> None:
        if members and self.plan.network.cni == "bridge":
            self._route(members)
        if members:
            self._shared.move_endpoint()
            self._shared.align_kube_proxy(members)
        self._upgrade_addons(members)

    def logs(self, node: Node) -> str:
        return self.report(node, _LOGS)

    @cached_property
    def _kube(self) -> Kube:
        return Kube(self.job.identity.kubernetes, [node.address for node in self._control_planes])

    @property
    def _shared(self) -> ClusterWide:
        return ClusterWide(self.job, self._kube)

    @property
    def _control_planes(self) -> list[Node]:
        """Those that have run longest first, so that nothing waits for one that has yet to join."""
        run = self.job.run
        nodes = [node for node in (*self.plan.nodes, *run.departing) if node.is_control_plane]
        return sorted(nodes, key=lambda node: node.name in run.creating)

    def _source(self, node: Node) -> Source:
        return self.job.source(node, machine_config.source)

    def _others(self, node: Node) -> list[Node]:
        return [other for other in self._control_planes if other.address != node.address]

    def _blank_settings(self, node: Node) -> list[Setting]:
        return [*super().settings(node), software.mirrors(self.plan)]

    def _state(self, node: Node) -> dict[str, str]:
        questions = upgrades.QUESTIONS | reaching.QUESTIONS | kubelet.QUESTIONS | {"applied": linux_settings.APPLIED}
        return self.ask(node, questions, await_lock(self.timeout))

    def _edited(self, node: Node, answers: Mapping[str, str]) -> list[str]:
        return patched.records(node, self.job.identity).due(answers["applied"])

    def _small_changes(self, node: Node, answers: Mapping[str, str]) -> dict[str, str]:
        """The scripts that a member can take while it works, each by what it changes."""
        edited, astray = self._edited(node, answers), reaching.astray(self.plan, node, answers)
        scripts = {
            "API names": reaching.names_note_is_stale(self.plan, node, answers) and membership.note_names(self.plan),
            "API endpoint": astray and reaching.move(self.plan, astray),
            "files": edited == ["files"] and patched.without_restart(node, self.job.identity, edited),
            "region and zone": kubelet.relabel(self._source(node), answers["flags"]),
        }
        return {name: script for name, script in scripts.items() if script}

    def _reissue(self, node: Node) -> None:
        self.work(node, "reissuing the certificate", reaching.reissue(self.plan, self._source(node)))
        issued = self.ask(node, reaching.QUESTIONS)["serving"]
        served = partial(reaching.require_served, node, self.job.identity, issued)
        wait(node.name, "the API server to show its new certificate", served, self.timeout)

    def _update_runtime(self, node: Node, due: Sequence[str]) -> None:
        # With the user's flags an API server may call out, as to an OIDC issuer. It reads the trust store once.
        if site.AUTHORITIES in due and "control plane" in parts(node.kubeadm):
            self.step_aside(node)
            script = lines(pods.stop(node, "kube-apiserver"), pods.await_api(self.plan, node))
            self._kubeadm(node, "restarting the API server", script)
            super().update(node)
        self.work(node, "restarting containerd", site.apply(self.plan, self.job.identity, due))

    def _validate(self, node: Node) -> None:
        if refused := list(validation.findings(self.plan, [node], validation.on_machine(self, node, node))):
            raise KubewrightError(str(refused[0]))

    def _provision(self, node: Node) -> Host | None:
        """None for a member, which may run another version than the Plan's and is left to the rollout."""
        key = node.model_dump_json()
        if key in self._provisioned:
            return self._provisioned[key]
        questions = {"member": membership.MEMBER_QUESTION, "applied": linux_settings.APPLIED}
        questions["set_up"] = f"cat {records.path('hostname')}"
        answers = self.ask(node, questions | host.questions(self.plan, node))
        if answers["member"]:
            return None
        found = Host.parse(answers)
        if not host.is_preinstalled(node):
            say(node.name, "installing containerd and Kubernetes")
            self.apply(node, "site settings", self.site_settings(node))
            self.work(node, "installing packages", lines(membership.UNLESS_MEMBER, software.install(self.plan, node)))
            self._download(node)
            found = self._inspect(node)
        elif self.plan.backend_spec.containers and self.plan.registry_mirrors and not found.reads_mirrors:
            # It was reset, and is old.
            self.work(node, "enabling mirrors", software.READ_MIRRORS)
            found = self._inspect(node)
        self._require(node, found.lacks_to_join(self.plan, node))
        # A machine that was set up before may be older than the Plan's image.
        origin = write(layout.ORIGIN, foresight.origin(node.image)) if node.image and not answers["set_up"] else ""
        settings = linux_settings.outstanding(self._blank_settings(node), answers["applied"])
        identity = self.job.identity
        script = lines(
            membership.UNLESS_MEMBER,
            origin,
            linux_settings.apply(settings, patient=False),
            # A data disk may now cover containerd's folder.
            "systemctl restart containerd"
            if not self.plan.backend_spec.containers and any(d.mount for d in node.disks)
            else "",
            site.apply(self.plan, identity, site.records(self.plan, identity).due(answers["applied"])),
            software.link(node, found),
            kubelet.configure(self.plan, self._source(node), found),
            patched.without_restart(node, identity, self._edited(node, answers)),
            software.import_images(node),
        )
        self.work(node, "provisioning", script)
        self._validate(node)
        self._provisioned[key] = found
        return found

    def _download(self, node: Node) -> None:
        if not host.is_preinstalled(node):
            source, version = self.plan.kubernetes_downloads, node.kubernetes_version or ""
            script = software.download(source, version, f"{host.bundle(node)}/bin")
            self.work(node, "downloading Kubernetes", lines(proxy_exports(self.plan), script))

    def _inspect(self, node: Node) -> Host:
        return Host.parse(self.ask(node, host.questions(self.plan, node)))

    def _stage(self, node: Node, found: Host, snapshot: IO[bytes]) -> str:
        """Upload a snapshot. Returns the etcd image that is to serve it."""
        image = self.ssh.run(node, "restore", restoring.etcd_image(node, self._source(node), found)).out.strip()
        self.ssh.upload(node, "restore", snapshot, layout.SNAPSHOT, self.timeout)
        return image

    def _require(self, node: Node, lacking: Sequence[str]) -> None:
        if lacking:
            fix = "add that to the image and raise the node's generation to rebuild it (docs/images.md)"
            raise NodeError(node.name, "checking the image", f"it lacks {'; '.join(lacking)}; {fix}")

    def _kubeadm(self, node: Node, stage: str, script: str) -> None:
        """kubeadm mostly says that it timed out; the reason is in the logs of what it waited for."""
        try:
            self.work(node, stage, script)
        except Unreachable:
            raise
        except NodeError as failure:
            said = [line for line in failure.log.splitlines() if line.strip() and "stack trace" not in line]
            raise NodeError(node.name, stage, failure.problem, lines(*said[-8:], self.logs(node))) from None

    def _await_kubelet(self, node: Node, version: str | None) -> None:
        def reported() -> None:
            found = self._kube.find(f"/api/v1/nodes/{node.name}")
            if found is None:
                raise NotYet("it has not registered")
            if version and not cluster.runs(found["status"]["nodeInfo"]["kubeletVersion"], version):
                raise NotYet("it still reports the old version")

        wait(node.name, "the kubelet", reported, self.timeout, 0.2)

    def _route(self, members: Sequence[Node]) -> None:
        def allotted() -> dict[str, bridge.Site]:
            nodes = self._kube.nodes()
            sites = bridge.sites(self.plan, nodes)
            # A member with no Node object has no pods either; `register` is followed by another round.
            if waiting := [node.name for node in members if node.name in nodes and node.name not in sites]:
                raise NotYet(f"{', '.join(waiting)} got none yet; network.pods may be used up")
            return sites

        sites = wait(self.plan.name, "the nodes' pod ranges", allotted, self.timeout, 0.2)

        def route(node: Node) -> None:
            self.apply(node, "routing pods", [bridge.setting(self.plan, node.name, sites)])

        together(route, [node for node in members if node.name in sites])

    def _upgrade_addons(self, members: Sequence[Node]) -> None:
        """Only once every node has the new version: without a registry, the others lack the new images."""
        planned = [node for member in members if (node := self.plan.node(member.name)) and node.is_control_plane]
        if not planned or not cluster.addons_due(self._kube):
            return
        version = self.plan.kubernetes_version or ""
        if cluster.clear_for_addons(self._kube, version, {node.name for node in self.plan.nodes}):
            say(self.plan.name, "upgrading the add-ons that kubeadm manages")
            self._kubeadm(planned[0], "add-on upgrade", upgrades.upgrade_addons())
            cluster.addons_done(self._kube)
