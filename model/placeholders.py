"""Machine configs that may be shown: with a fixed word for each key, certificate and encrypted value."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from kubewright.model import cloud_init
from kubewright.model.config.values import Sealed
from kubewright.model.identity import Authority, Identity
from kubewright.model.kubeadm_patches.merging import KUBELET
from kubewright.model.load import parse
from kubewright.model.plan import Node, Plan
from kubewright.model.stack_file import beside

PLACEHOLDER = "PLACEHOLDER0"  # valid base64, as Talos wants of a key
_STAND_INS = {"kubeadm.patches": {"kind": KUBELET}, "patches": {"machine": {}}, "cloudInit": {}}
_NONE = Authority(certificate=PLACEHOLDER, key=PLACEHOLDER)
_NOBODY = Identity(kubernetes=_NONE, etcd=_NONE, front_proxy=_NONE, service_account_key=PLACEHOLDER, seed=PLACEHOLDER)


def public_plan(config: Mapping[str, Any], stack: str, previous: Plan | None = None) -> Plan:
    """The Plan of a config whose secrets are Sealed. No node is held, as its old record has secrets in clear."""
    opened = {key: _opened(value, key) for key, value in config.items()}
    for key, section in opened.items():
        if key.endswith("rollout") and isinstance(section, dict):
            section.pop("hold", None)
    with beside(config):
        plan = parse(opened, stack, previous)
    public = Plan.model_validate_json(re.sub(r"\[secret [0-9a-f]{8}\]", PLACEHOLDER, plan.model_dump_json()))
    for name, manifests in public.addons.manifests.items():  # JSON holds only the digests of their files
        public.addons.manifests[name] = manifests.model_copy(update={"bodies": plan.addons.manifests[name].bodies})
    return public


def _opened(value: Any, key: str, above: str = "") -> Any:
    """The planner reads the keys of patches and cloud-config, so one that is encrypted as a whole needs a stand-in."""
    if isinstance(value, dict):
        return {name: _opened(each, name, key) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_opened(each, key, above) for each in value]
    return _STAND_INS.get(f"{above}.{key}", _STAND_INS.get(key, value)) if isinstance(value, Sealed) else value


def cloud_config(plan: Plan, node: Node) -> dict[str, Any]:
    from kubewright.model.site_secrets import without_passwords  # which imports this module

    config: dict[str, Any] = yaml.safe_load(cloud_init.user_data(without_passwords(plan), node, _NOBODY))
    config["ssh_keys"] = dict.fromkeys(config["ssh_keys"], PLACEHOLDER)
    config["ssh_authorized_keys"][0] = PLACEHOLDER  # the steps' own
    return config
