"""The sections `cluster` and `rollout`."""

from typing import Annotated

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.documents import SshKey
from kubewright.model.config.pools import MAX_NODES, NodeName
from kubewright.model.config.section import Section
from kubewright.model.config.settings import Settings
from kubewright.model.config.site import Registry, SiteKeys
from kubewright.model.config.slurm import SlurmConfig
from kubewright.model.config.talos import ClusterTalos
from kubewright.model.config.values import (
    Duration,
    Flag,
    Many,
    Name,
    Text,
    Version,
    choice,
    whole,
)
from kubewright.model.plan import API_PORT
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.model.words import either


class ClusterConfig(Settings, SiteKeys):
    name: Name | None = Field(
        None, description="Starts every node's name; at most 32 characters. Default: the stack's name."
    )
    distribution: Annotated[str, choice(*DISTRIBUTIONS)] = Field(
        description=f"What turns machines into a cluster: {either(DISTRIBUTIONS)}. `none` makes machines only."
    )
    kubernetes_version: Version | None = Field(
        None, description="Such as 1.34.3; required with Talos and kubeadm. An edit is rolled out in place."
    )
    endpoint: Annotated[str, net.server(API_PORT, "https://api.example.org:6443")] | None = Field(
        None, description="The API's URL for clients and nodes. Default: the VIP, else the only control plane."
    )
    api_names: Many[net.NameOrAddress] = Field(
        (), description="More names and addresses in the API's certificate. `endpoint` may later move to one of them."
    )
    talos: ClusterTalos | None = Field(None, description="Settings for Talos; required with it.")
    slurm: SlurmConfig | None = Field(None, description="Settings for Slurm.")
    ssh_keys: Many[SshKey] = Field((), description="Public keys that may log in to the nodes. Not for Talos.")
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
