"""The sections `cluster`, `network` and `rollout`."""

import base64
import re
from typing import Annotated, Any, Literal

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.section import Section
from kubewright.model.config.settings import Settings, TalosConfig, document
from kubewright.model.config.values import (
    Duration,
    Flag,
    Kind,
    Many,
    Name,
    PrivateError,
    Text,
    Version,
    choice,
    matching,
    whole,
)
from kubewright.model.errors import ConfigError
from kubewright.model.plan import API_PORT
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.model.stack_file import read_documents
from kubewright.model.words import either

MAX_NODES = 1000


def _ssh_key(value: Any) -> str:
    found = re.fullmatch(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]+={0,2})( [^\x00-\x1f]*)?", str(value))
    if not found or len(found[2]) % 4 or found[1].encode() not in base64.b64decode(found[2]):
        raise PrivateError("is not an SSH public key; paste the one line of a .pub file, such as id_ed25519.pub")
    return str(value)


def _cloud_config(value: Any) -> dict[str, Any]:
    try:
        if isinstance(value, str):
            read_documents(value)
    except ConfigError as error:
        line, _, cause = error.problems[0].partition(": ")
        # A number or a date there may be a secret.
        cause = re.sub(r"\S*[0-9]\S*", "a value", cause)
        raise PrivateError(f"cannot be read at its {line}: {cause}" if cause else f"cannot be read: {line}") from None
    return document(value)


def _node_name(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[a-z0-9-]+-[1-9][0-9]*", value):
        raise ValueError("is not a node's name; list each node in full, like lab-work-2")
    return value


NodeName = Annotated[str, Kind("node", _node_name)]
Registry = Annotated[
    str, matching("registry", r"\*|[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?", "is not a registry; write it like docker.io")
]


class ClusterTalos(TalosConfig):
    version: Version = Field(description="The Talos version, such as 1.12.6. Raising it upgrades the nodes in place.")
    factory: Annotated[str, net.url("https", "http", example="https://factory.talos.dev")] = Field(
        "https://factory.talos.dev", description="The Image Factory that serves boot images and installers."
    )


class ClusterConfig(Settings):
    name: Name | None = Field(
        None, description="Starts every node's name; at most 32 characters. Default: the stack's name."
    )
    distribution: Annotated[str, choice(*DISTRIBUTIONS)] = Field(
        description=f"What turns machines into a cluster: {either(DISTRIBUTIONS)}. `none` makes machines only."
    )
    kubernetes_version: Version | None = Field(
        None, description="Such as 1.34.3; required unless the distribution is `none`. Raising it upgrades in place."
    )
    endpoint: Annotated[str, net.server(API_PORT, "https://api.example.org:6443")] | None = Field(
        None, description="The API's URL for clients and nodes. Default: the VIP, else the only control plane."
    )
    talos: ClusterTalos | None = Field(None, description="Settings for Talos; required with it.")
    ssh_keys: Many[Annotated[str, Kind("public key", _ssh_key, may_be_sealed=True)]] = Field(
        (), description="Public keys that may log in to the nodes. Not for Talos."
    )
    cloud_init: Annotated[dict[str, Any], Kind("mapping", _cloud_config, type=["object", "string"])] = Field(
        {}, description="More cloud-config for the nodes, such as `packages` and `timezone`. Not for Talos."
    )
    registry_mirrors: dict[
        Registry, Many[Annotated[str, net.url("https", "http", example="https://mirror.example.org")]]
    ] = Field({}, description="Mirrors to pull through, by registry, such as `docker.io`.")
    kubernetes_downloads: Annotated[str, net.url("https", "http", example="https://dl.k8s.io/release")] = Field(
        "https://dl.k8s.io/release", description="Where kubeadm nodes download Kubernetes, or a mirror of it."
    )
    schedule_on_control_planes: Flag | None = Field(
        None, description="Lets ordinary pods run on control planes. Default: only when there is no worker."
    )


class NodeMask(Section):
    ipv4: Annotated[int, whole(8, 30)] = Field(24, description="Prefix length of each node's IPv4 pod range.")
    ipv6: Annotated[int, whole(8, 126)] = Field(64, description="Prefix length of each node's IPv6 pod range.")


class NetworkConfig(Section):
    subnet: net.Cidr4 = Field(description="The nodes' IPv4 network, such as 192.0.2.0/24.")
    gateway: net.Address4 = Field(description="The router's address in `subnet`.")
    vip: net.Address4 | None = Field(
        None,
        description="A free address in `subnet` that floats between the control planes. Several of them need this "
        "or `cluster.endpoint`. It cannot be added later.",
    )
    subnet6: net.Cidr6 | None = Field(None, description="The nodes' IPv6 network. Turns on dual stack.")
    gateway6: net.Address6 | None = Field(
        None,
        description="The IPv6 router, in `subnet6` or link-local. Default: none on a bridge, else the first address.",
    )
    cni: Annotated[Literal["cilium", "bridge", "none"], choice("cilium", "bridge", "none")] = Field(
        "cilium", description="The pod network. `bridge` is for kubeadm and needs no image; `none` leaves it to you."
    )
    pods: Many[net.Cidr] = Field(
        (),
        description="Pod ranges, one per family; the first is primary. Default: 10.244.0.0/16, and with `subnet6` "
        "a private IPv6 range derived from the cluster's name.",
    )
    services: Many[net.Cidr] = Field(
        (), description="Service ranges, in the order of `pods`. Default: 10.96.0.0/16, and IPv6 as for pods."
    )
    node_mask: NodeMask = Field(default_factory=NodeMask, description="How the pod ranges are split between nodes.")
    load_balancers: Many[net.Range] = Field(
        (), description="Free addresses in the nodes' networks that Cilium gives to LoadBalancer Services."
    )
    bridge: net.Bridge | None = Field(
        None, description="The hosts' bridge. Default: `vmbr0` on Proxmox, a NAT network of our own on libvirt."
    )
    vlan: net.Vlan | None = Field(None, description="The VLAN tag on that bridge.")
    mtu: net.Mtu | None = Field(None, description="The MTU of each node's first card.")
    dns: Many[net.Address] = Field((), description="Name servers. Default: the gateway.")
    domain: net.Domain | None = Field(None, description="The nodes' DNS search domain.")


class RolloutConfig(Section):
    batch: Annotated[int, whole(1, MAX_NODES)] = Field(
        1, description="Workers that are restarted, upgraded or rebuilt together. Control planes go one at a time."
    )
    hold: Many[NodeName] = Field((), description="Nodes that stay as they are, whatever else the file says.")
    gate: Text | None = Field(None, description="Your own command, which must succeed before a node is disrupted.")
    allow_data_loss: Many[NodeName] = Field(
        (), description="Nodes whose data disks and host-local volumes may go when they are removed or rebuilt."
    )
    timeout: Duration = Field(900, description="How long a node may take to boot, join or come back.")
    drain_timeout: Duration = Field(300, description="How long a drain may take before the roll stops.")
    health_timeout: Duration = Field(120, description="How long to wait for the other nodes to be healthy.")
