"""A stack file's sections as a program gives them: with or without their namespace, and with Outputs in them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pulumi import Resource

from kubewright.components.inputs import UNKNOWN, resolve, within
from kubewright.model.config.stack import NAMESPACE
from kubewright.model.errors import ConfigError

_TOKEN = "unknown@pve!unknown=00000000-0000-0000-0000-000000000000"
_SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43 + f" {UNKNOWN}"
# What lays out no node, and so may be an Output that a preview does not know. Each stand-in passes for the real thing.
STAND_INS = {
    "proxmoxToken": _TOKEN,
    "csiToken": _TOKEN,
    "cluster.sshKeys.*": _SSH_KEY,
    "cluster.sshKeys": [_SSH_KEY],
    "cluster.cloudInit.*": UNKNOWN,
    "cluster.cloudInit": {UNKNOWN: UNKNOWN},
    "addons.charts.*.values.*": UNKNOWN,
    "addons.charts.*.values": {UNKNOWN: UNKNOWN},
    "addons.manifests.*.inline.*.*.*": UNKNOWN,
    "addons.*.values.*": UNKNOWN,
    "addons.*.values": {UNKNOWN: UNKNOWN},
}
# The chart values that decide which resources there are.
_SWITCHES = [
    f"addons.cilium.values.{key}"
    for key in ("kubeProxyReplacement", "hubble.enabled", "gatewayAPI.enabled", "l2announcements.enabled")
]


@dataclass(frozen=True, repr=False)
class Settings:
    config: Mapping[str, Any]  # plain, and under full keys
    secret_keys: Collection[str]
    sources: Collection[Resource]  # of its Outputs
    bare_identity: bool  # it came without its namespace, which the first release took for no identity

    def without_identity(self) -> "Settings":
        return replace(self, config={key: it for key, it in self.config.items() if key != _full("identity")})


def _short(key: Any) -> str:
    return str(key).removeprefix(f"{NAMESPACE}:")


def _full(key: str) -> str:
    return key if ":" in key else f"{NAMESPACE}:{key}"


def read_settings(config: Mapping[str, Any], secret_keys: Collection[str] = ()) -> Settings:
    if not isinstance(config, Mapping):
        raise ConfigError([f"config: is of type {type(config).__name__}; give a mapping of a stack file's sections"])
    sections = {_short(key): value for key, value in config.items()}
    if twice := [str(key) for key, value in config.items() if sections[_short(key)] is not value]:
        raise ConfigError(f"{_short(key)}: is given both with and without `{NAMESPACE}:`; keep one" for key in twice)
    given = resolve(sections, takes=[*STAND_INS, "identity"], stand_ins=STAND_INS)
    problems = [
        f"{place}: is not known until `up`, and the Plan needs {switch}; keep Outputs to the values beside that one"
        for place in sorted(given.unknowns)
        if (switch := next((each for each in _SWITCHES if within(each, place)), None))
    ]
    tokens = [key for key in ("proxmoxToken", "csiToken") if not isinstance(given.value.get(key), str | None)]
    if problems := problems + [f"{key}: the value is not text; write it as USER@REALM!NAME=SECRET" for key in tokens]:
        raise ConfigError(problems)
    if isinstance(cluster := given.value.get("cluster"), dict) and isinstance(cluster.get("sshKeys"), list | tuple):
        # pulumi-tls ends a key with a line feed, as a .pub file does.
        cluster["sshKeys"] = [key.removesuffix("\n") if type(key) is str else key for key in cluster["sshKeys"]]
    secret = {_full(key) for key in (*secret_keys, *(place.partition(".")[0] for place in given.secrets))}
    return Settings({_full(key): it for key, it in given.value.items()}, secret, given.resources, "identity" in config)
