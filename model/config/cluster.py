"""The sections `cluster` and `rollout`."""

import base64
import re
from typing import Annotated, Any

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.pools import MAX_NODES, NodeName
from kubewright.model.config.section import Section
from kubewright.model.config.settings import Settings
from kubewright.model.config.site import Registry, SiteKeys
from kubewright.model.config.talos import ClusterTalos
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
    whole,
)
from kubewright.model.plan import API_PORT
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.model.words import either


def _ssh_key(value: Any) -> str:
    found = re.fullmatch(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]+={0,2})( [^\x00-\x1f]*)?", str(value))
    if not found or len(found[2]) % 4 or found[1].encode() not in base64.b64decode(found[2]):
        raise PrivateError("is not an SSH public key; paste the one line of a .pub file, such as id_ed25519.pub")
    return str(value)


class ClusterConfig(Settings, SiteKeys):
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
    api_names: Many[net.NameOrAddress] = Field(
        (), description="More names and addresses in the API's certificate. `endpoint` may later move to one of them."
    )
    talos: ClusterTalos | None = Field(None, description="Settings for Talos; required with it.")
    ssh_keys: Many[Annotated[str, Kind("public key", _ssh_key, may_be_sealed=True)]] = Field(
        (), description="Public keys that may log in to the nodes. Not for Talos."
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
