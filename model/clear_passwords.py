"""The site's passwords that a stack's config holds unencrypted.

Pulumi copies a stack's config as it is into the state and its history, so nothing in the program can protect them.
"""

from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any

from kubewright.model.config.problems import key_of
from kubewright.model.config.stack import NAMESPACE, own_sections
from kubewright.model.config.values import Sealed


def problems(config: Mapping[str, Any]) -> list[str]:
    """Of a config whose encrypted values are Sealed."""
    keys = (key_of(("cluster", *path)) for path in _paths(_mapping(own_sections(config)[0].get("cluster"))))
    return [
        f"{key}: holds a password in clear, which Pulumi would copy into the state; "
        f"set it with `pulumi config set --secret --path {quote(f'{NAMESPACE}:{key}')}`"
        for key in keys
    ]


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _paths(cluster: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    proxy = cluster.get("proxy")
    for path, url in ((("proxy",), proxy), (("proxy", "url"), _mapping(proxy).get("url"))):
        if isinstance(url, str) and "@" in url:
            yield path
    for host, login in _mapping(cluster.get("registryCredentials")).items():
        if not isinstance(_mapping(login).get("password"), Sealed | None):
            yield "registryCredentials", str(host), "password"
