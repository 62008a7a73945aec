"""The Plan itself, over its sections."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from kubewright.model import cloud_init_edits
from kubewright.model.cloud_config import as_meant
from kubewright.model.effects import Edit, just
from kubewright.model.endpoint import is_fixed
from kubewright.model.errors import Mistake
from kubewright.model.plan.addons import Addons
from kubewright.model.plan.base import Frozen
from kubewright.model.plan.libvirt import Libvirt
from kubewright.model.plan.network import Network
from kubewright.model.plan.node import Node
from kubewright.model.plan.proxmox import Proxmox, Vm
from kubewright.model.plan.site import Site
from kubewright.model.plan.slurm import Slurm
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, Action, BackendSpec, DistributionSpec

_OWN_KEYS = {"firstAddress": "address", "firstAddress6": "address6", "firstVmId": "vmId"}


class Docker(Frozen):
    """Containers on the engine that the `docker` command talks to."""


class Rollout(Frozen):
    batch: int = 1
    hold: tuple[str, ...] = ()
    missed: dict[str, dict[str, Action]] = {}  # by held node: cluster-wide settings that were edited meanwhile
    gate: str | None = None
    allow_data_loss: tuple[str, ...] = ()  # nodes whose data disks and host-local volumes may go
    timeout: int = 900  # seconds for one node to boot, join or come back
    drain_timeout: int = 300
    health_timeout: int = 120  # seconds that a gate waits for the other nodes


@dataclass(frozen=True)
class Origins:
    """Where settings were written, for messages. Plans that differ only in this are equal, so a move starts no run."""

    # By the key of a pool or node, then by setting: the level that gave it, unless that is the pool.
    owners: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)
    # By key: Kubernetes' settings in a stack of machines only. None where that was not recorded.
    unused: dict[str, str] | None = field(default=None, compare=False)
    # What YAML read otherwise than the file has it. Never stored.
    misread: Annotated[tuple[Mistake, ...], Field(exclude=True)] = field(default=(), compare=False)


class Plan(Frozen):
    format: Literal[1] = 1
    name: Annotated[str, Edit("fixed", "cluster.name")]
    distribution: Annotated[str, Field(pattern=f"^({'|'.join(DISTRIBUTIONS)})$"), Edit("fixed", "cluster.distribution")]
    kubernetes_version: str | None = None
    # https://host:port; None without Kubernetes
    endpoint: Annotated[
        str | None,
        Edit("update", "cluster.endpoint", "API endpoint", note="to a name in `apiNames`, or to the VIP"),
        Edit("fixed", "cluster.endpoint", when=is_fixed, note="where it is the control plane's own address"),
    ] = None
    first_endpoint: str | None = None  # the one that the cluster was made with, once it has another. Tokens name it
    api_names: Annotated[tuple[str, ...], Edit("update", "cluster.apiNames", "API names", just())] = ()
    site: Site = Site()
    talos_factory: str = "https://factory.talos.dev"
    kubernetes_downloads: str = "https://dl.k8s.io/release"  # holds vX.Y.Z/bin/linux/ARCH/{kubeadm,kubeadm.sha256,...}
    registry_mirrors: Annotated[
        dict[str, tuple[str, ...]], Edit("update", "cluster.registryMirrors", "registry mirrors", just())
    ] = {}
    ssh_keys: Annotated[tuple[str, ...], Edit("update", "cluster.sshKeys", "SSH keys", just())] = ()
    cloud_init: Annotated[
        dict[str, Any],
        AfterValidator(as_meant),
        Edit("new machines only", "cluster.cloudInit", show=cloud_init_edits.unreached, note="the rest, and removals"),
    ] = {}
    # by node: the entries of `cloud_init` that the steps apply
    cloud_init_due: Annotated[
        dict[str, tuple[str, ...]],
        Edit(
            "update",
            "cluster.cloudInit",
            show=cloud_init_edits.applied,
            of=lambda plan: plan.cloud_init,
            note="files, packages, users, keys and the time zone",
        ),
    ] = {}
    slurm: Slurm | None = None
    proxmox: Proxmox | None = None
    libvirt: Libvirt | None = None
    docker: Docker | None = None
    lost_hosts: tuple[str, ...] = ()  # gone for good, so nothing may call them
    host_choices: dict[str, tuple[str, ...]] | None = None  # by node: the hosts that it may have. None: not recorded
    network: Network
    # control planes first, then by pool and number
    nodes: Annotated[tuple[Node, ...], Edit("fixed", "proxmox.region", of=lambda plan: plan.region)]
    rollout: Rollout = Rollout()
    addons: Addons = Addons()
    origins: Origins = Origins()

    @property
    def backend(self) -> str:
        return next((name for name in BACKENDS if getattr(self, name)), "docker")

    @property
    def backend_spec(self) -> BackendSpec:
        return BACKENDS[self.backend]

    @property
    def distribution_spec(self) -> DistributionSpec:
        return DISTRIBUTIONS[self.distribution]

    @property
    def has_kubernetes(self) -> bool:
        return self.distribution_spec.kubernetes

    @property
    def control_planes(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.is_control_plane)

    @property
    def workers(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if not node.is_control_plane)

    @property
    def has_kube_proxy(self) -> bool:
        return not (self.addons.cilium and self.addons.cilium.replaces_kube_proxy)

    @property
    def region(self) -> str:
        """Held nodes may be all there are, so the CSI's word counts too."""
        regions = {node.provider_id.split("/")[2] for node in self.nodes if node.provider_id}
        return " and ".join(sorted(regions | ({self.addons.csi.region} if self.addons.csi else set())))

    @property
    def no_proxy(self) -> tuple[str, ...]:
        """What is never reached through the site's proxy."""
        net, api = self.network, urlsplit(self.endpoint or "").hostname
        own = ("localhost", "127.0.0.1", "::1", net.subnet, net.subnet6, *net.pods, *net.services, api)
        given = self.site.proxy.exclude if self.site.proxy else ()
        return tuple(dict.fromkeys(filter(None, (*own, ".svc", ".cluster.local", *given))))

    def vm(self, node: Node) -> Vm:
        return node.vm or Vm(**{name: value for name, value in self.proxmox or () if name in Vm.model_fields})

    def cloud_config(self, node: Node) -> dict[str, Any]:
        return self.cloud_init if node.cloud_init is None else node.cloud_init

    def seen_by(self, node: Node) -> "Plan":
        """As if the node's own VM settings and cloud-config were the whole cluster's."""
        own: dict[str, Any] = {} if node.cloud_init is None else {"cloud_init": node.cloud_init}
        if node.vm and self.proxmox:
            own["proxmox"] = self.proxmox.model_copy(update=dict(node.vm))
        return self.model_copy(update=own) if own else self

    def key(self, node: Node, setting: str) -> str:
        """The key under which the user wrote a node's setting, such as `profiles.small.disk` for `disk`."""
        pool, owners = f"pools.{node.pool}", self.origins.owners
        found = owners.get(f"{pool}.nodes.{node.name}", owners.get(pool, {}))
        if (own := _OWN_KEYS.get(setting, "")) in found:
            setting = own
        return f"{found.get(setting, pool)}.{setting}"

    def called(self, name: str) -> Node | None:
        """As people type it: with or without the cluster's name before it."""
        return self.node(name) or self.node(f"{self.name}-{name}")

    def node(self, name: str) -> Node | None:
        return next((node for node in self.nodes if node.name == name), None)
