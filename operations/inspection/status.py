"""How a cluster is doing, and how it differs from its Plan. Nothing here waits for a node that is down."""

import base64
import socket
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import yaml
from cryptography import x509

from kubewright.model.charts import newer_defaults
from kubewright.model.errors import KubewrightError
from kubewright.model.history import History
from kubewright.model.plan import API_PORT, Node
from kubewright.operations.clients.certificates import client_context
from kubewright.operations.clients.etcd import Member
from kubewright.operations.clients.https import Json
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.base import Presence
from kubewright.operations.machines.base import Machine
from kubewright.operations.project.stack_state import last_job
from kubewright.operations.reporting.progress import redact, together
from kubewright.operations.steps.labels import label_patch
from kubewright.operations.steps.live import Live, in_zone, member_of
from kubewright.operations.steps.workloads import cni_faults, workloads

T = TypeVar("T")
_EXPIRING = timedelta(days=30)
_PATIENCE = 5  # seconds, in place of the rollout's minutes


class Survey:
    """`report` is what `kubewright status --json` prints."""

    def __init__(self, past: History, outputs: Mapping[str, Any]) -> None:
        job = last_job(past)
        limits = job.plan.rollout.model_copy(update={"timeout": _PATIENCE, "health_timeout": _PATIENCE})
        run = job.run.settled(job.plan.model_copy(update={"rollout": limits}))
        self._live = Live(job.model_copy(update={"run": run}))
        self._plan, self._identity, self._outputs = job.plan, job.identity, outputs
        self._problems: list[str] = []
        self._drift = [] if past.finished else ["the last `pulumi up` did not finish"]
        self._servers: dict[str, x509.Certificate] = {}  # what each API address shows
        self._machines: dict[str, Machine] | None = None  # None where it could not be asked
        self._registered: dict[str, Json] | None = None
        self._cni: dict[str, str] = {}

    def report(self) -> Json:
        plan = self._plan
        _, _, etcd = together(lambda ask: ask(), [self._ask_hypervisor, self._ask_kubernetes, self._etcd])
        placed = [in_zone(node, (self._machines or {}).get(node.name)) for node in plan.nodes]
        nodes = sorted(together(self._node, placed), key=lambda node: node["host"] or "")
        self._problems += [f"{node['name']}: {node['problem']}" for node in nodes if node["problem"]]
        self._drift += [f"{node['name']}: {reason}" for node in nodes for reason in node["drift"]]
        for kind, found in (("machine", self._machines), ("Node", self._registered)):
            self._drift += [f"{name}: a {kind} that the Plan lacks" for name in found or () if not plan.node(name)]
        parts: Json = {"nodes": nodes, "etcd": etcd, "vip": self._vip(), "addons": self._addons()}
        parts["newer"] = newer_defaults(plan)
        parts["certificates"] = self._certificates()
        verdict = {"healthy": not self._problems, "problems": self._problems, "drift": self._drift}
        return {"cluster": plan.name, "endpoint": plan.endpoint} | verdict | parts

    def _tried(self, subject: str, question: Callable[[], T]) -> T | None:
        try:
            return question()
        except KubewrightError as error:
            self._problems.append(f"{subject}: {_first_line(error)}")
            return None

    def _ask_hypervisor(self) -> None:
        self._machines = self._tried(self._plan.backend, lambda: self._live.hypervisor.inventory())

    def _ask_kubernetes(self) -> None:
        if not self._live.has_kubernetes:
            return
        context = client_context(self._identity.kubernetes, "kubewright")

        def shown(address: str) -> x509.Certificate | None:
            try:
                with (
                    socket.create_connection((address, API_PORT), timeout=2) as plain,
                    context.wrap_socket(plain, server_hostname=address) as connection,
                ):
                    return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b"")
            except OSError:
                return None

        own = [node.address for node in self._plan.control_planes]
        addresses = [*own, *filter(None, [self._plan.network.vip])]
        self._servers = {a: found for a, found in zip(addresses, together(shown, addresses), strict=True) if found}
        kube = Kube(self._identity.kubernetes, own)
        answers = together(lambda address: address in self._servers and kube.is_ready(address), own)
        serving = [address for address, answer in zip(own, answers, strict=True) if answer]
        down = [node.name for node in self._plan.control_planes if node.address not in serving]
        self._problems += [f"{name}: its API server is not ready" for name in down]
        if serving:
            self._live.kube = Kube(self._identity.kubernetes, serving, patience=0)
            self._registered = self._tried("Kubernetes", self._live.kube.nodes)
            self._cni = self._tried("cilium", lambda: cni_faults(self._live, list(self._registered or ()))) or {}

    def _etcd(self) -> list[Json]:
        if not self._live.has_kubernetes:
            return []

        def members(node: Node) -> list[Member]:
            try:
                return self._live.distribution.etcd([node.address]).members()
            except KubewrightError:
                return []

        etcd, found = self._live.etcd, max(together(members, self._plan.control_planes), key=len, default=[])
        if not found:
            self._problems.append("etcd: has no quorum, or does not answer")
            return []
        ailments = etcd.ailments(found)
        well = next((member for member in found if member not in ailments), None)
        leader = self._tried("etcd", lambda: etcd.leader(well)) if well else None
        planned = {node.name: member_of(node, found) for node in self._plan.control_planes}
        self._problems += [f"etcd on {member}: {reason}" for member, reason in ailments.items()]
        self._problems += [f"{name}: is not a member of etcd" for name, member in planned.items() if not member]
        self._drift += [f"{m}: an etcd member that the Plan lacks" for m in found if m not in planned.values()]
        return [
            {"name": str(m), "healthy": m not in ailments, "leader": m.id == leader, "learner": m.learner}
            for m in sorted(found, key=str)
        ]

    def _node(self, node: Node) -> Json:
        machine, found = (self._machines or {}).get(node.name), (self._registered or {}).get(node.name)
        info = found["status"].get("nodeInfo", {}) if found else {}
        try:
            problem = self._problem(node, machine, found)
            drift = [] if problem or node.name in self._plan.rollout.hold else self._differences(node, machine, found)
        except KubewrightError as error:
            problem, drift = _first_line(error), []
        return {
            "name": node.name,
            "host": machine.host if machine else node.host,
            "role": node.role,
            "address": node.address,
            "kubelet": info.get("kubeletVersion"),
            "os": info.get("osImage"),
            "healthy": not problem,
            "problem": problem or None,
            "drift": drift,
        }

    def _problem(self, node: Node, machine: Machine | None, found: Json | None) -> str:
        if self._machines is not None and not (machine and machine.running):
            return "powered off" if machine else "its machine is gone"
        # First, because a Node stays Ready for most of a minute after its death.
        if (presence := self._live.distribution.probe(node)) is not Presence.MEMBER:
            return str(presence.value)
        if not self._live.has_kubernetes:
            return ""
        if self._registered is None:
            return "unknown without the API"
        return self._live.unready(found) or self._live.distribution.ailment(node) or self._cni.get(node.name, "")

    def _differences(self, node: Node, machine: Machine | None, found: Json | None) -> list[str]:
        pending = [self._live.distribution.pending(node), *([self._live.hypervisor.pending(node)] if machine else [])]
        reasons = [reason for each in pending for reason in each.live + each.disruptive]
        reasons += self._live.hypervisor.misplaced(node) if machine else []
        if found and label_patch(node, found):
            reasons.append("labels or taints")
        return [*reasons, *(["cordoned"] if found and found["spec"].get("unschedulable") else [])]

    def _vip(self) -> Json | None:
        if not (vip := self._plan.network.vip) or not self._live.has_kubernetes:
            return None
        # Each API server has a certificate of its own, so the one at the VIP tells who answers there.
        shown = self._servers.get(vip)
        holders = [node.name for node in self._plan.control_planes if self._servers.get(node.address) == shown]
        if not shown:
            self._problems.append(f"network.vip: no API server answers at {vip}")
        return {"address": vip, "holder": holders[0] if shown and holders else None}

    def _addons(self) -> list[Json]:
        if self._registered is None:
            return []
        releases, rows = self._plan.addons.releases(), []
        found = self._tried("add-ons", lambda: list(workloads(self._live))) or []
        for name in dict.fromkeys([*releases, *(owner for owner, _ in found)]):
            lags, chart = [lag for owner, lag in found if owner == name and lag], releases.get(name)
            if chart and not chart.install_only and not self._is_installed(name, chart.namespace):
                lags.append("its Helm release is gone")
            if self._plan.network.cni != "none":  # otherwise nothing can run before the user has installed one
                self._problems += [f"{name}: {lag}" for lag in lags]
            version = chart.version if chart else None
            rows.append({"name": name, "version": version, "healthy": not lags, "problem": "; ".join(lags) or None})
        return rows

    def _is_installed(self, release: str, namespace: str) -> bool:
        path = f"/api/v1/namespaces/{namespace}/secrets?limit=1&labelSelector=owner=helm,name={release}"
        return self._tried(release, lambda: self._live.kube.items(path)) != []

    def _certificates(self) -> list[Json]:
        if not self._live.has_kubernetes:
            return []
        identity = self._identity
        authorities = {"Kubernetes": identity.kubernetes, "etcd": identity.etcd, "Talos": identity.talos}
        pems = {f"{name} CA": authority.certificate.encode() for name, authority in authorities.items() if authority}
        if text := self._outputs.get("kubeconfig"):
            pems["kubeconfig"] = base64.b64decode(yaml.safe_load(text)["users"][0]["user"]["client-certificate-data"])
        if text := self._outputs.get("talosconfig"):
            pems["talosconfig"] = base64.b64decode(yaml.safe_load(text)["contexts"][self._plan.name]["crt"])
        found = {name: x509.load_pem_x509_certificate(pem) for name, pem in pems.items()}
        for node in self._plan.control_planes:
            if shown := self._servers.get(node.address):
                found[f"API server on {node.name}"] = shown
        ends = {name: certificate.not_valid_after_utc for name, certificate in found.items()}
        soon = datetime.now(UTC) + _EXPIRING
        self._problems += [f"{name}: expires on {end:%F}; run `pulumi up`" for name, end in ends.items() if end < soon]
        return [{"name": name, "expires": end.isoformat()} for name, end in ends.items()]


def _first_line(error: KubewrightError) -> str:
    return redact(str(error)).partition("\n")[0]
