"""What `pulumi preview --diff` shows of a machine config."""

import hashlib
from typing import Any

import yaml
from pulumi import ComponentResource, Output, ResourceOptions

from kubewright.model.templates import Source

_MASK = "[secret]"


class PoolConfig(ComponentResource):
    """Has only inputs, for the engine to compare. It needs no provider, and so costs a preview no time.

    The program cannot tell which values of a secret section were encrypted. So it shows a value only if `public`,
    which was made without the secrets, has the same in the same place. Without `public`, it shows nothing.
    """

    def __init__(self, name: str, config: Source, public: Source | None, opts: ResourceOptions) -> None:
        text = _text(config)
        shown = text if public is config else _text(_masked(config, public or {}))
        # Without it, an edit of a secret alone would not count as a change.
        digest = {} if shown == text else {"secrets": Output.secret(hashlib.sha256(text.encode()).hexdigest())}
        super().__init__("kubewright:index:PoolConfig", name, {"config": shown} | digest, opts)
        self.register_outputs({})


def _text(config: Source) -> str:
    """Several documents, which the engine compares line by line."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump_all([{key: each} for key, each in config.items()], Dumper=dumper, sort_keys=False, width=1000)


def _masked(value: Any, public: Any) -> Any:
    if isinstance(value, dict) and isinstance(public, dict):
        shown = {key: _masked(each, public[key]) for key, each in value.items() if key in public}
        return shown | ({_MASK: _MASK} if len(shown) < len(value) else {})  # even a key may be secret
    if isinstance(value, list) and isinstance(public, list):
        return [*map(_masked, value, public), *[_MASK] * (len(value) - len(public))]
    return value if value == public else _MASK
