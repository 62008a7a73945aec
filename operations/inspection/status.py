"""How a cluster is doing, and how it differs from its Plan. Nothing here waits for a node that is down."""

import base64
import socket
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import yaml
from cryptography import x509

from kubewright.model.charts import newer_defaults
from kubewright.model.errors import KubewrightError
from kubewright.model.history import History
from kubewright.model.plan import API_PORT, Node, Plan
from kubewright.model.whereabouts import on_old_images
from kubewright.operations.addons.recorded import lacking, recorded
from kubewright.operations.clients.certificates import client_context
from kubewright.operations.clients.etcd import Member
from kubewright.operations.clients.https import Json
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.base import DISRUPTED, Presence
from kubewright.operations.inspection.troubles import Remedy, Trouble
from kubewright.operations.machines.base import Machine
from kubewright.operations.project.stack_state import last_job
from kubewright.operations.reporting.progress import redact, together
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.labels import label_patch
from kubewright.operations.steps.live import Live, in_zone, member_of
from kubewright.operations.steps.workloads import cni_faults, workloads

T = TypeVar("T")
_EXPIRING = timedelta(days=30)
_PATIENCE = 5  # seconds, in place of the rollout's minutes


class Survey:
    """`report` is what `kubewright status --json` prints."""

    def __init__(self, past: History, outputs: Mapping[str, Any], following: bool = False) -> None:
        """With `following`, drift is measured against the run that is under way, and so is what that has yet to do."""
        job = last_job(past)
        if following and past.intent:
            job = job.model_copy(update={"run": job.run.settled(_aim(job.plan, past.intent.plan))})
        limits = job.plan.rollout.model_copy(update={"timeout": _PATIENCE, "health_timeout": _PATIENCE})
        run = job.run.settled(job.plan.model_copy(update={"rollout": limits}))
        self._live = Live(job.model_copy(update={"run": run}))
        self._plan, self._identity, self._outputs = job.plan, job.identity, outputs
        self.troubles = [] if past.finished else [Trouble("", "the last `pulumi up` did not finish", drift=True)]
        self._old_images = on_old_images(past)
        self._servers: dict[str, x509.Certificate] = {}  # what each API address shows
        self._machines: dict[str, Machine] | None = None  # None where it could not be asked
        self._registered: dict[str, Json] | None = None
        self._cni: dict[str, str] = {}
        self._cordons: dict[str, str] = {}  # of a scheduler that is not Kubernetes

    def report(self) -> Json:
        plan = self._plan
        _, _, etcd = together(lambda ask: ask(), [self._ask_hypervisor, self._ask_kubernetes, self._etcd])
        placed = [in_zone(node, (self._machines or {}).get(node.name)) for node in plan.nodes]
        nodes = sorted(together(self._node, placed), key=lambda node: node["host"] or "")
        self._strays()
        parts: Json = {"nodes": nodes, "etcd": etcd, "vip": self._vip(), "addons": self._addons()}
        parts["newer"] = newer_defaults(plan)
        parts["oldImages"] = self._old_images
        parts["certificates"] = self._certificates()
        self.troubles.sort(key=lambda each: each.subject)  # threads found them
        if hopeless := self._hopeless():
            self.troubles = [replace(each, remedy=hopeless) for each in self.troubles]
        problems, drift = ([str(each) for each in self.troubles if each.drift is kind] for kind in (False, True))
        fixes = {str(each): each.fix for each in self.troubles}
        verdict = {"healthy": not problems, "problems": problems, "drift": drift, "fixes": fixes}
        return {"cluster": plan.name, "endpoint": plan.endpoint} | verdict | parts

    def _found(self, subject: object, what: str, remedy: Remedy | str = Remedy.UP, drift: bool = False) -> None:
        self.troubles.append(Trouble(str(subject), what, remedy, drift))

    def _hopeless(self) -> str:
        """What the user must do before any repair could work."""
        if self._machines is None:
            return f"first see that this machine reaches {self._plan.backend}; `kubewright doctor` checks that"
        silent = {each.subject for each in self.troubles if each.what == Presence.UNREACHABLE.value}
        if self._registered is None and all(node.name in silent for node in self._plan.nodes):
            return "see that this machine reaches the nodes; if it does, `kubewright stop --no-snapshot` and `start`"
        planes = self._plan.control_planes if self._live.has_kubernetes and self._registered is None else ()
        lost = {each.subject for each in self.troubles if each.remedy is Remedy.RENEW}
        if planes and 2 * sum(node.name in lost for node in planes) >= len(planes):
            return "etcd has lost the data of a majority: restore a backup (docs/recovery.md), or `kubewright reset`"
        return ""

    def _strays(self) -> None:
        for name in (name for name in self._machines or () if not self._plan.node(name)):
            fix = "delete it by hand, or the next `pulumi up` with an edit will, unless it is a member"
            self._found(name, "a machine that the Plan lacks", fix, drift=True)
        for name, found in (self._registered or {}).items():
            if not self._plan.node(name):
                fix = "if it is not wanted, drain it and power it off; `kubewright repair` then forgets it"
                self._found(
                    name, "a Node that the Plan lacks", Remedy.FORGET if self._live.unready(found) else fix, True
                )

    def _tried(self, subject: str, question: Callable[[], T]) -> T | None:
        try:
            return question()
        except KubewrightError as error:
            self._found(subject, _first_line(error))
            return None

    def _ask_hypervisor(self) -> None:
        self._machines = self._tried(self._plan.backend, lambda: self._live.hypervisor.inventory())

    def _ask_kubernetes(self) -> None:
        if not self._live.has_kubernetes:
            self._cordons = self._tried(self._plan.distribution_spec.title, self._live.distribution.cordons) or {}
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
        self.troubles += [Trouble(name, "its API server is not ready") for name in down]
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
            self._found("etcd", "has no quorum, or does not answer")
            return []
        ailments = etcd.ailments(found)
        well = next((member for member in found if member not in ailments), None)
        leader = self._tried("etcd", lambda: etcd.leader(well)) if well else None
        planned = {node.name: member_of(node, found) for node in self._plan.control_planes}
        for member in found:
            if member not in planned.values():
                fix = "if it is not wanted, power it off; `kubewright repair` then removes it"
                self._found(
                    member, "an etcd member that the Plan lacks", Remedy.FORGET if member in ailments else fix, True
                )
            if member in ailments:
                self._found(f"etcd on {member}", ailments[member])
        self.troubles += [Trouble(name, "is not a member of etcd") for name, member in planned.items() if not member]
        return [
            {"name": str(m), "healthy": m not in ailments, "leader": m.id == leader, "learner": m.learner}
            for m in sorted(found, key=str)
        ]

    def _node(self, node: Node) -> Json:
        machine, found = (self._machines or {}).get(node.name), (self._registered or {}).get(node.name)
        info = found["status"].get("nodeInfo", {}) if found else {}
        try:
            problem, remedy = self._problem(node, machine, found)
            drift = [] if problem or node.name in self._plan.rollout.hold else self._differences(node, machine, found)
        except KubewrightError as error:
            problem, remedy, drift = _first_line(error), f"see to that, or rebuild it: {_rebuild(node)}", []
        if (why := self._cordons.get(node.name)) is not None:  # also of an ailing node, or a repair would miss it
            drift.append("being changed" if why == DISRUPTED else f"cordoned ({why})")
        if problem:
            self._found(node.name, problem, remedy)
        for reason in drift:
            self._found(node.name, reason, Remedy.UNCORDON if reason.startswith("cordoned") else Remedy.UP, drift=True)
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
            "changing": is_disrupted(found) or self._cordons.get(node.name) == DISRUPTED,
        }

    def _problem(self, node: Node, machine: Machine | None, found: Json | None) -> tuple[str, Remedy | str]:
        system, held = self._live.distribution, node.name in self._plan.rollout.hold
        restart = "take it out of rollout.hold, or mend it by hand" if held else Remedy.RESTART
        renew = Remedy.RENEW if self._live.has_kubernetes else Remedy.UP  # elsewhere nothing has to be forgotten first
        if self._machines is not None and not (machine and machine.running):
            return ("powered off", Remedy.START) if machine else ("its machine is gone", renew)
        # First, because a Node stays Ready for most of a minute after its death.
        if (presence := system.probe(node)) is not Presence.MEMBER:
            return str(presence.value), restart if presence is Presence.UNREACHABLE else renew
        if not self._live.has_kubernetes:
            return system.ailment(node), Remedy.UP
        ailment = system.ailment(node)
        # A setting that differs may be the cause, and the rollout takes an ailing node first.
        remedy = restart if ailment and not system.pending(node) else Remedy.UP
        if self._registered is None:
            return ailment or "unknown without the API", remedy
        return self._live.unready(found) or ailment or self._cni.get(node.name, ""), remedy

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
            self._found("network.vip", f"no API server answers at {vip}")
        return {"address": vip, "holder": holders[0] if shown and holders else None}

    def _addons(self) -> list[Json]:
        if self._registered is None:
            return []
        releases, rows = self._plan.addons.releases(), []
        found = self._tried("add-ons", lambda: list(workloads(self._live))) or []
        for name in dict.fromkeys([*releases, *(owner for owner, _ in found)]):
            lags, chart = [lag for owner, lag in found if owner == name and lag], releases.get(name)
            objects = self._objects(name, chart.namespace) if chart and not chart.install_only else []
            if objects is None:
                lags.append("its Helm release is gone")
            elif chart and objects:
                lags += self._lacking(name, objects, chart.namespace)
            if self._live.expects_network:  # else nothing can run yet
                self.troubles += [Trouble(name, lag, Remedy.REAPPLY if objects else Remedy.UP) for lag in lags]
            version = chart.version if chart else None
            rows.append({"name": name, "version": version, "healthy": not lags, "problem": "; ".join(lags) or None})
        return rows

    def _objects(self, release: str, namespace: str) -> list[Json] | None:
        found = self._tried(release, lambda: [recorded(self._live.kube, release, namespace)])
        return found[0] if found else []

    def _lacking(self, release: str, objects: list[Json], namespace: str) -> list[str]:
        return self._tried(release, lambda: list(lacking(self._live.kube, objects, namespace))) or []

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
        self.troubles += [
            Trouble(name, f"expires on {end:%F}; run `pulumi up`") for name, end in ends.items() if end < soon
        ]
        return [{"name": name, "expires": end.isoformat()} for name, end in ends.items()]


def _aim(standing: Plan, planned: Plan) -> Plan:
    """The planned settings, on the machines that exist."""
    new = {(node.name, node.birth): node for node in planned.nodes}
    return planned.model_copy(update={"nodes": tuple(new.get((n.name, n.birth), n) for n in standing.nodes)})


def _rebuild(node: Node) -> str:
    return f"raise pools.{node.pool}.nodes.{node.name}.generation, and run `pulumi up`"


def _first_line(error: KubewrightError) -> str:
    return redact(str(error)).partition("\n")[0]
