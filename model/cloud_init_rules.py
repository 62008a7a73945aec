"""Keys of cloudInit that would be overridden or ignored."""

from collections.abc import Iterator

from kubewright.model.cloud_config import KEYS
from kubewright.model.config.values import Sealed
from kubewright.model.errors import Mistake
from kubewright.model.plan import Plan
from kubewright.model.words import UNKNOWN

_OWN = {
    "hostname": "each node is named after its cluster and pool; remove it",
    "ssh_keys": "each node gets a host key of its own, which the steps verify; remove it",
    "ssh_pwauth": "SSH takes keys only; remove it, and use cluster.sshKeys",
    "disable_root": "the steps log in as root; remove it",
    "network": "cloud-init ignores it in user data; remove it, and use the section `network` or `nics`",
}
_OFF = ("ssh_pwauth", "disable_root")  # false is what they are set to


def _is_hidden(value: object) -> bool:
    return isinstance(value, Sealed) or value == UNKNOWN


def mistakes(plan: Plan) -> Iterator[Mistake]:
    config = plan.cloud_init
    for key, value in config.items():
        if key == UNKNOWN or (key in _OFF and _is_hidden(value)):
            continue
        problem = ""
        if key in _OWN:
            problem = "" if key in _OFF and value is False else f"is set by Kubewright: {_OWN[key]}"
        elif key == KEYS:
            if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
                problem = "is not a list of public keys; give one line of a .pub file for each"
        elif plan.backend_spec.containers:
            problem = f"has no effect on {plan.backend}, which takes only {KEYS}; remove it"
        if problem:
            yield Mistake(f"cluster.cloudInit.{key}: {problem}", (key, value))
