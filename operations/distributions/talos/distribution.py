"""What the steps ask of a distribution, done with Talos."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from kubewright.model.errors import FixableError, KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.model.site_secrets import without_passwords
from kubewright.operations.clients.etcd import Etcd
from kubewright.operations.clients.https import Refused, Unavailable
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.base import Distribution, Presence
from kubewright.operations.distributions.talos import (
    changes,
    factory,
    hardware,
    health,
    manifests,
    preflight,
    vip,
)
from kubewright.operations.distributions.talos.api import Api, talosconfig
from kubewright.operations.distributions.talos.bundle import without_secrets
from kubewright.operations.distributions.talos.drift import Drift, inspect, installer_reasons
from kubewright.operations.distributions.talos.etcd import TalosEtcd
from kubewright.operations.distributions.talos.machine_config import (
    API_NAMES,
    MachineConfig,
    generate,
    render,
    source,
    talos_of,
)
from kubewright.operations.distributions.talos.presence import IN_SERVICE, presence
from kubewright.operations.distributions.talos.talosctl import Failure, File
from kubewright.operations.distributions.talos.verdict import judge
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import NotYet, redact, say, together, wait

T = TypeVar("T")
# From 1.14 these may have partitions of their own, which wiping EPHEMERAL would spare.
_SYSTEM_VOLUMES = {"ETCD", "KUBELET", "CRI", "LOG"}


class Talos(Distribution):
    _last_reset: float | None = None  # of a control plane, on the monotonic clock

    def findings(self) -> list[Finding]:
        return preflight.findings(self.job)

    def show(self, node: Node, secrets: bool) -> str:
        given = self.job.source(node, source) if secrets else source(without_passwords(self.plan), node)
        try:
            text = generate(given, node, self.job.identity).text
        except Failure as failure:  # which may quote a patch
            verdict = judge(given, node, self.job.identity)
            raise (FixableError(*verdict.told(self.plan, node)) if verdict else failure) from None
        return text if secrets else without_secrets(text, self.job.identity)

    def etcd(self, addresses: Sequence[str]) -> Etcd:
        return TalosEtcd(self._talosconfig, addresses)

    def announce_image(self, node: Node) -> None:
        if node.image and (node.image.url or "").startswith(self.plan.talos_factory):
            factory.submit(self.plan.talos_factory, talos_of(node))

    def probe(self, node: Node) -> Presence:
        return presence(node, self._api(node))

    def bootstrap(self, node: Node, snapshot: Path | None) -> None:
        flags = []
        if snapshot:
            flags.append(f"--recover-from={snapshot}")
            # etcd appends a 32-byte hash to a snapshot. A copy of its database has none.
            if snapshot.stat().st_size % 512 == 0:
                flags.append("--recover-skip-hash-check")

        def request() -> None:
            try:
                self._api(node).call("bootstrap", *flags, timeout=self.plan.rollout.timeout)
            except Failure as failure:
                if failure.code == "FailedPrecondition":  # still booting, or the clock is not set yet
                    raise NotYet(str(failure)) from None
                if failure.code != "AlreadyExists" or snapshot:
                    raise

        with self._stage(node, "bootstrap"):
            self._configure(node)
            self._wait(node, "Talos to start etcd", request)
            self._await(node, "etcd's data", Presence.MEMBER)

    def join(self, node: Node, via: Node) -> None:
        """A node that has its config finds the cluster by itself, at the endpoint."""
        with self._stage(node, "join"):
            self._configure(node)
            self._await(node, "it to join", Presence.MEMBER)
            if behind := self._wait(node, "its version", lambda: list(installer_reasons(node, self._api(node)))):
                say(node.name, f"it was created from an older image; the next rollout brings: {', '.join(behind)}")

    def register(self, node: Node) -> None:
        with self._stage(node, "restarting the kubelet"):
            self._api(node).call("service", "kubelet", "restart")

    def pending(self, node: Node) -> Pending:
        with self._stage(node, "comparing with the Plan"):
            return self._drift(node).pending

    def update(self, node: Node) -> None:
        """File systems are not grown here: Talos does that only as it boots, so it counts as disruptive."""
        with self._stage(node, "update"):
            api, drift = self._api(node), self._drift(node)
            config = drift.live_config or drift.active
            if drift.live_config:
                self._await_hardware(node, lambda: hardware.require_attached(node, api, config))
                self._apply(node, drift.active, config)
            self._await_hardware(node, lambda: hardware.require_working(node, api, config))
        if node.is_control_plane and drift.active.at("cluster") != config.at("cluster"):
            self.settle([each for each in self.plan.control_planes if self.probe(each) is Presence.MEMBER])

    def before_restart(self, node: Node) -> None:
        """The machine then boots with the new config. With the old one it would wait for a disk that is gone."""
        if self.probe(node) is Presence.MEMBER:
            with self._stage(node, "staging its config"):
                if config := self._drift(node).boot_config:
                    self._api(node).apply(config.text, "staged")

    def upgrade(self, node: Node) -> None:
        api = self._api(node)
        with self._stage(node, "upgrade"):
            self._await(node, "it to boot", Presence.MEMBER)
            drift = self._drift(node)
            # Talos first: the old one may refuse a config with the new Kubernetes version.
            if drift.installer:
                changes.install(self.job, node, api)
                self._await(node, "it to boot", Presence.MEMBER)
                drift = self._drift(node)
            if drift.reboot:
                changes.reboot_into(self.job, node, api, drift.wanted)
                self._await(node, "it to boot", Presence.MEMBER)
            elif drift.restart:
                changes.apply_live(self.job, node, api, drift.active, drift.wanted)
                self._await_health(node)

    def ailment(self, node: Node) -> str:
        api = self._api(node)
        if not api.listens():
            return "its Talos API does not answer"
        try:
            return next(health.ailments(self.job, node, api), "")
        except (Unavailable, Refused) as error:
            return f"kube-apiserver is not ready: {error}"
        except KubewrightError as error:
            return f"Talos does not tell how its services are: {error}"

    def step_aside(self, node: Node) -> None:
        """Talos gives up the VIP by a write to its own etcd member, so it must do so before that member is removed.

        Otherwise the address stays dead until a lease runs out, a minute later.
        """
        address, api = self.plan.network.vip, self._api(node)
        if not address or not node.is_control_plane or self.probe(node) is not Presence.MEMBER:
            return
        planned = [each for each in self.plan.control_planes if each.name != node.name]
        if not (others := [self._api(each) for each in planned if self.probe(each) is Presence.MEMBER]):
            return

        def released() -> None:
            if vip.holds(api, address):
                raise NotYet("it still has the address")

        with self._stage(node, "handing over the VIP"):
            active = self._active_config(node)
            if (title := f"Layer2VIPConfig {address}") not in active.sections:
                return
            if vip.leaves_dead_keys(self._patiently(node, api.version)):
                if not self._patiently(node, lambda: vip.holds(api, address)):
                    return
                safe = self._patiently(node, lambda: vip.dead_keys_gone(others, self._last_reset))
                if (left := safe - time.monotonic()) > 0:
                    say(node.name, f"keeping {address} for {left:.0f} s, until Talos can elect a live successor")
                    time.sleep(left)
            api.apply(active.without(title).text, "no-reboot")
            wait(node.name, f"it to give up {address}", released, self.plan.rollout.health_timeout)

    def step_back(self, node: Node) -> None:
        if (address := self.plan.network.vip) and node.is_control_plane:
            with self._stage(node, "standing for the VIP again"):
                active, title = self._active_config(node), f"Layer2VIPConfig {address}"
                if title in active.sections:
                    return
                # From the rendered config, because a user's patch may have changed or removed the document.
                if document := render(self.job, node).sections.get(title):
                    self._api(node).apply(active.plus(document).text, "no-reboot")

    def reset(self, node: Node) -> None:
        api = self._api(node)

        def begun() -> None:
            with suppress(Failure):
                if api.listens() and api.status().get("stage") in IN_SERVICE:
                    raise NotYet("it has not begun")

        with self._stage(node, "reset"):
            if api.maintenance_macs() is not None:
                return
            # Not graceful, as the steps have drained it and seen to etcd. Wiping more would leave nothing to boot.
            volumes = self._patiently(node, lambda: api.get("discoveredvolumes")).values()
            own = _SYSTEM_VOLUMES.intersection(volume.get("partition_label") for volume in volumes)
            wipe = [f"--system-labels-to-wipe={label}" for label in ("STATE", "EPHEMERAL", *sorted(own))]
            api.call("reset", "--graceful=false", "--reboot", "--wait=false", *wipe)
            self._wait(node, "the reset", begun)
            if node.is_control_plane:
                self._last_reset = time.monotonic()

    def wipe_data(self, node: Node) -> None:
        if node.disks:
            with self._stage(node, "wiping its data disks"):
                self._await(node, "maintenance mode", Presence.BLANK)  # which also tells a stranger's machine
                self._await_hardware(node, lambda: hardware.wipe(node, self._api(node)))

    def settle(self, members: Sequence[Node]) -> None:
        if control_planes := [node for node in members if node.is_control_plane]:
            apis = [self._api(node) for node in control_planes]
            kube = Kube(self.job.identity.kubernetes, [node.address for node in control_planes])
            with self._stage(control_planes[0], "updating CoreDNS and kube-proxy"):
                self._wait(control_planes[0], "Talos's manifests", lambda: manifests.bring_in_step(apis, kube))

    def logs(self, node: Node) -> str:
        api, lines = self._api(node), []
        if not api.listens():
            return "its Talos API does not answer; look at the machine's console"

        def tail(service: str) -> list[str]:
            with suppress(KubewrightError):
                text = api.call("logs", service, "--tail=6", timeout=10)
                return [f"{service}: {line.removeprefix(f'{node.address}: ')}" for line in text.splitlines()]
            return []

        try:
            status = api.status()
        except KubewrightError as error:
            return str(error) if not isinstance(error, Failure) or not api.maintenance_macs() else "it has no config"
        for each in together(tail, ["machined", "kubelet", *(["etcd"] if node.is_control_plane else [])]):
            lines += each
        unmet = status.get("status", {}).get("unmetConditions") or []
        lines.append("; ".join([f"Talos is {status.get('stage')}", *(each["reason"] for each in unmet)]))
        return redact("\n".join(lines))

    @cached_property
    def _talosconfig(self) -> File:
        return talosconfig(self.job.identity)

    def _api(self, node: Node) -> Api:
        return Api(node.address, self._talosconfig)

    def _wait(self, node: Node, what: str, condition: Callable[[], T]) -> T:
        return wait(node.name, what, condition, self.plan.rollout.timeout, interval=1)

    def _await(self, node: Node, what: str, *wanted: Presence) -> None:
        def reached() -> None:
            if (found := self.probe(node)) not in wanted:
                raise NotYet(f"it is {found.value}")

        self._wait(node, what, reached)

    def _await_health(self, node: Node) -> None:
        self._wait(node, "Kubernetes to restart", lambda: self.require_well(node))

    def _await_hardware(self, node: Node, condition: Callable[[], None]) -> None:
        wait(node.name, "its disks and cards", condition, self.plan.rollout.health_timeout, interval=1)

    def _apply(self, node: Node, active: MachineConfig, config: MachineConfig) -> None:
        """A new certificate restarts the API server, so a control plane that serves hands over the VIP meanwhile."""
        api = self._api(node)
        if not node.is_control_plane or active.at(API_NAMES) == config.at(API_NAMES) or self.ailment(node):
            changes.apply_live(self.job, node, api, active, config)
            return
        self.step_aside(node)
        active, title = self._active_config(node), f"Layer2VIPConfig {self.plan.network.vip}"
        changes.apply_live(self.job, node, api, active, config if title in active.sections else config.without(title))
        self._await_health(node)
        self.step_back(node)

    def _patiently(self, node: Node, read: Callable[[], T]) -> T:
        """The API restarts whenever its certificate changes, as it does when the VIP comes or goes."""
        return wait(node.name, "its Talos API", read, self.plan.rollout.health_timeout, interval=1)

    def _drift(self, node: Node) -> Drift:
        return self._patiently(node, lambda: inspect(self.job, node, self._api(node)))

    def _active_config(self, node: Node) -> MachineConfig:
        return MachineConfig(self._patiently(node, lambda: self._api(node).get("machineconfig"))["v1alpha1"])

    def _configure(self, node: Node) -> None:
        """Give a node that is no member its config. It may have an older one, from a run that went no further."""
        api, config = self._api(node), render(self.job, node)
        self._await(node, "it to boot", Presence.BLANK, Presence.MEMBER)
        if api.maintenance_macs() is not None:
            api.give_first_config(config.text)
        elif self.probe(node) is Presence.BLANK and self._active_config(node).differences(config):
            changes.reboot_into(self.job, node, api, config)

    @contextmanager
    def _stage(self, node: Node, stage: str) -> Iterator[None]:
        try:
            yield
        except NodeError as error:
            raise NodeError(error.node, error.stage, error.problem, error.log or self.logs(node)) from None
        except KubewrightError as error:
            raise NodeError(
                node.name, stage, str(error), self.logs(node) if isinstance(error, Failure) else ""
            ) from None
