"""Keys of cloudInit that would be overridden or ignored."""

from collections.abc import Iterator

from kubewright.model.cloud_config import KEYS
from kubewright.model.cloud_init_edits import LIVE, entries, is_safe
from kubewright.model.config.values import Sealed
from kubewright.model.errors import Mistake
from kubewright.model.plan import Node, Plan
from kubewright.model.words import UNKNOWN

_OWN = {
    "hostname": "each machine has its node's name; remove it",
    "ssh_keys": "each node gets a host key of its own, which the steps verify; remove it",
    "ssh_pwauth": "SSH takes keys only; remove it, and use cluster.sshKeys",
    "disable_root": "the steps log in as root; remove it",
    "network": "cloud-init ignores it in user data; remove it, and use the section `network` or `nics`",
}
_OFF = ("ssh_pwauth", "disable_root")  # false is what they are set to


def _is_hidden(value: object) -> bool:
    return isinstance(value, Sealed) or value == UNKNOWN


def written_at(plan: Plan, node: Node, key: str) -> str:
    """Where the user gave this key of a node's cloud-config."""
    inherited = key in plan.cloud_init and plan.cloud_init[key] == plan.cloud_config(node)[key]
    return f"cluster.cloudInit.{key}" if inherited else plan.key(node, f"cloudInit.{key}")


def mistakes(plan: Plan) -> Iterator[Mistake]:
    found: list[Mistake] = []
    for node in plan.nodes:
        found += [each for each in _mistakes(plan, node) if each not in found]
    yield from found


def _mistakes(plan: Plan, node: Node) -> Iterator[Mistake]:
    config = plan.cloud_config(node)
    for key, value in config.items():
        if key == UNKNOWN or (key in _OFF and _is_hidden(value)):
            continue
        problem = ""
        if key in _OWN:
            problem = "" if key in _OFF and value is False else f"is set by Kubewright: {_OWN[key]}"
        elif key == KEYS:
            if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
                problem = "is not a list of public keys; give one line of a .pub file for each"
        elif plan.backend_spec.containers and key != "package_update":  # the lists are fetched with `packages`
            if key not in LIVE:
                problem = f"has no effect on {plan.backend}, which takes only {', '.join(LIVE)} and {KEYS}; remove it"
            for items in entries(config, key).values() if key in LIVE else ():
                if not is_safe(config, key, items) and not _is_hidden(items[0]):
                    fix = "give each user a name" if key == "users" else "give path and content, not append or source"
                    message = f"{written_at(plan, node, key)}: an entry has no effect on {plan.backend}; {fix}"
                    yield Mistake(message, (key, items))
        if problem:
            yield Mistake(f"{written_at(plan, node, key)}: {problem}", (key, value))
