"""What one `pulumi up` sets out to do, and what each of its steps is handed."""

import base64
import zlib
from collections.abc import Callable, Mapping
from datetime import date
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, PrivateAttr

from kubewright.model.identity import Authority, Identity
from kubewright.model.plan import Frozen, Node, Plan
from kubewright.model.templates import Source, Template

_PACKED = "eN"  # zlib's header, in base64


class Run(Frozen):
    """Stored by the `intent` step, and reused to the byte until there is something to do."""

    format: Literal[1] = 1
    serial: int  # the run token: rises with the Plan, and with each attempt after an unfinished run
    plan: Plan
    established: bool = False  # etcd was started in an earlier run, so a new one must never be
    departing: tuple[Node, ...] = ()  # machines that the Plan lacks, as they were
    abandoned: tuple[Node, ...] = ()  # nodes that only unfinished runs planned, and that the state has no machine of
    rebuilding: tuple[Node, ...] = ()  # machines that will be replaced, as they were
    waves: tuple[tuple[str, ...], ...] = ()  # those of them that have a machine to lose, in turn
    in_line: tuple[str, ...] = ()  # the nodes that were, or may have been, out of service when the run began
    creating: tuple[str, ...] = ()  # planned nodes that have no machine yet, or no longer
    stopped: tuple[str, ...] = ()  # machines that a refresh found powered off
    disrupting: tuple[str, ...] = ()  # members that will be restarted, upgraded or migrated
    dropped_tags: tuple[str, ...] = ()  # what runs of 0.1.0 have in place of `dropped`
    dropped: dict[str, tuple[str, ...]] = {}  # by node: what the stack file took back, and its VM may still have
    moved: dict[str, str] = {}  # by node: the host where a refresh found it, which the Plan does not name
    left: dict[str, str] = {}  # by node: the host that the state still names after a migration
    images: dict[str, str] = {}  # by birth: what a machine was made from, where the Plan names another image
    new_endpoint: bool = False  # clients and nodes are to reach the API by another name
    renew_before: date  # certificates on the nodes that expire before this day are renewed
    supplied_identity: str | None = None  # a digest of the certificates in `kubewright:identity`
    restoring: bool = False  # part of a restore, so etcd must start from a snapshot and never empty
    guards: Literal[2] = 2  # a stored run that does not name this keeps its guards without Talos's authority

    def settled(self, plan: Plan) -> "Run":
        """With that Plan, and no machine coming or going: for commands that only look."""
        nobody = dict.fromkeys(("departing", "abandoned", "rebuilding", "waves", "creating"), ())
        return self.model_copy(update={"plan": plan, **nobody})


class Credentials(Frozen):
    """Secrets from the stack's config. One from the environment is read there, and never stored."""

    proxmox_token: str | None = Field(default=None, repr=False)
    csi_token: str | None = Field(default=None, repr=False)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Credentials":
        return cls(proxmox_token=config.get("kubewright:proxmoxToken"), csi_token=config.get("kubewright:csiToken"))


class Job(Frozen):
    """A step's secret standard input."""

    run: Run
    identity: Identity
    credentials: Credentials = Credentials()
    incarnations: dict[str, str] = {}  # by node; a new one makes the later steps run again
    configs: tuple[Template, ...] = ()  # the machine config component's output. Runs of 0.1.0 have none
    _configured: Plan = PrivateAttr()  # what `configs` are for, also in a copy that has another Plan

    def model_post_init(self, _context: Any) -> None:
        self._configured = self.plan

    @property
    def plan(self) -> Plan:
        return self.run.plan

    def source(self, node: Node, derive: Callable[[Plan, Node], Source]) -> Source:
        """Derived as the component would, where the run holds none: for an old record of a node, or another Plan."""
        template = next((each for each in self.configs if node.name in each.nodes), None)
        aside = self._configured.model_copy(update={"nodes": self.plan.nodes, "rollout": self.plan.rollout})
        if template and self._configured.node(node.name) == node and aside == self.plan:
            return template.of(node)
        return derive(self.plan, node)


@lru_cache(maxsize=4)
def packed(job: str) -> str:
    """The state holds a job twice for each step, and a Plan's nodes are much alike."""
    return base64.b64encode(zlib.compress(job.encode(), 9)).decode()


def unpacked(text: str) -> str:
    """Earlier releases stored a job as it is."""
    return zlib.decompress(base64.b64decode(text)).decode() if text.startswith(_PACKED) else text


class Login(Frozen):
    """The least that opens SSH to one machine."""

    distribution: str
    address: str
    birth: str
    seed: str = Field(repr=False)

    @property
    def identity(self) -> Identity:
        return Identity.model_construct(seed=self.seed)  # type: ignore[call-arg]

    def of(self, name: str) -> Node:
        return Node.model_construct(name=name, address=self.address, birth=self.birth)  # type: ignore[call-arg]


class Watch(Frozen):
    """A guard's secret standard input. Pulumi replays it on delete, perhaps many releases later."""

    node: str
    servers: tuple[str, ...]
    kubernetes: Authority
    etcd: Authority
    talos: Authority | None = None  # the way to etcd on Talos. The first release's guards lack it
    login: Login | None = None  # where there is no Kubernetes to ask
