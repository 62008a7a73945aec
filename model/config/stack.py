"""The whole of a stack's config, and how it is picked out of Pulumi's namespaces."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field, ValidationError

from kubewright.model.config.addons import AddonsConfig
from kubewright.model.config.cluster import ClusterConfig, RolloutConfig
from kubewright.model.config.libvirt import LibvirtConfig
from kubewright.model.config.network import NetworkConfig
from kubewright.model.config.pools import Pools
from kubewright.model.config.problems import explain, show
from kubewright.model.config.proxmox import ProxmoxConfig
from kubewright.model.config.section import SALVAGE, Section
from kubewright.model.config.settings import Profile
from kubewright.model.config.values import nearest
from kubewright.model.specs import BACKENDS
from kubewright.model.stack_file import beside

NAMESPACE = "kubewright"
SECRETS = {
    "proxmoxToken": "The Proxmox API token, as `user@realm!name=secret`. Or set `PROXMOX_VE_API_TOKEN`.",
    "csiToken": "A token for the CSI, in the same form. Default: a user and token are made for it.",
    "identity": "An existing Talos secrets bundle or kubeadm authorities, in place of new ones.",
}
SECRET_KEYS = tuple(f"{NAMESPACE}:{name}" for name in SECRETS)  # none of them reaches the Plan
# `kubernetes:cluster`, for one, is a provider's own setting.
_PROVIDERS = {"pulumi", "kubernetes", "proxmoxve", "libvirt", "docker", "tls", "command"}


class DockerConfig(Section):
    pass


class StackConfig(Section):
    cluster: ClusterConfig = Field(description="The distribution and its versions.")
    proxmox: ProxmoxConfig | None = Field(None, description="Makes the nodes VMs on Proxmox VE.")
    libvirt: LibvirtConfig | None = Field(None, description="Makes the nodes VMs on libvirt hosts.")
    docker: DockerConfig | None = Field(None, description="Makes the nodes containers on this machine. Write `{}`.")
    network: NetworkConfig = Field(description="The nodes' subnet and gateway, and the cluster's ranges.")
    profiles: dict[str, Profile] = Field({}, description="Node settings that pools or nodes share, by name.")
    pools: Pools = Field(description="Groups of like nodes, by name.")
    rollout: RolloutConfig = Field(default_factory=RolloutConfig, description="How changes reach running nodes.")
    addons: AddonsConfig = Field(default_factory=AddonsConfig, description="What is installed into the cluster.")


def read_config(config: Mapping[str, Any]) -> tuple[StackConfig, list[str]]:
    """As much of the config as is sound, and the problems of the rest."""
    sections, problems = own_sections(config)
    with beside(config):
        try:
            return StackConfig.model_validate(sections), problems
        except ValidationError as error:
            return StackConfig.model_validate(sections, context=SALVAGE), [*problems, *explain(error, StackConfig)]


def own_sections(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    sections: dict[str, Any] = {}
    problems = []
    known = StackConfig.known_keys()
    for key, value in config.items():
        namespace, _, name = key.rpartition(":")
        if namespace in ("", NAMESPACE):
            if name not in (*known, *SECRETS) and (guess := nearest(name, SECRETS)):
                problems.append(f"{show(key)}: unknown key; did you mean {NAMESPACE}:{guess}?")
            elif name not in SECRETS:
                sections[name] = _decoded(name, value)
        elif name.partition(".")[0] in (*known, *SECRETS) and namespace not in _PROVIDERS:
            problems.append(f"{show(key)}: is under another namespace, where it is never read; use {NAMESPACE}:{name}")
            if name in known and f"{NAMESPACE}:{name}" not in config:
                sections[name] = _decoded(name, value)
    return sections, problems


def _decoded(name: str, value: Any) -> Any:
    # Pulumi turns an empty key into "", and hands a program each section as JSON in one string.
    if value is None or value == "" or (name in BACKENDS and value in (True, "true")):
        return {}
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
