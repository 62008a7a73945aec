"""The keys of `cluster` for a site behind a firewall."""

import re
from contextlib import suppress
from ipaddress import ip_network
from typing import Annotated, Any

from pydantic import Field

from kubewright.model import files
from kubewright.model.config import addresses as net
from kubewright.model.config.documents import content
from kubewright.model.config.section import Section
from kubewright.model.config.values import Kind, Many, PrivateError, matching, text

_REGISTRY = r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?"
_NAME = r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?"
_PROXY = re.compile(
    r"https?://(?:(?:[\w.~!$&()*+,;=:-]|%[0-9A-Fa-f]{2})+@)?(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.ASCII,
)


def _proxy(value: Any) -> str:
    found = _PROXY.fullmatch(value) if isinstance(value, str) else None
    if found and 0 < int(found["port"] or 0) < 65536:
        return str(value).removesuffix("/")
    # Programs disagree on a proxy's usual port: 80, or 1080.
    problem = "has no port" if found and not found["port"] else "is not an HTTP proxy's URL"
    login = ", and percent-encode the user name and password" if "@" in str(value) and not found else ""
    raise PrivateError(f"{problem}; write it like http://192.0.2.3:3128{login}")


def _excluded(value: Any) -> str:
    given = text(value).lower()
    with suppress(ValueError):
        network = ip_network(given if "%" not in given else "", strict=False)
        return str(network if "/" in given else network.network_address)
    name = f".{given[2:]}" if given.startswith("*.") else given  # curl knows no star
    if not re.fullmatch(rf"\.?{_NAME}", name):
        raise ValueError("is not a name, a domain or a range; list each by itself, like .example.org or 192.0.2.0/24")
    return name


def _certificates(value: Any) -> str:
    """Without the comments that bundles have between them."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    pem, fault = content(value), ValueError if files.named(value) else PrivateError
    if "PRIVATE KEY" in pem:
        raise fault("holds a private key, which every node would get; give the certificate alone")
    try:
        found = x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        found = []
    if not found or len(found) != pem.count("-----BEGIN"):
        raise fault('is not PEM certificates; give text that starts with -----BEGIN CERTIFICATE-----, or "@path"')
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in found)


def _credential(value: Any) -> str:
    """A password may have several lines, as a service account's JSON key has."""
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        raise PrivateError("is empty or is not text; set it with `pulumi config set --secret --path`")
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", str(value)):
        raise PrivateError("holds a control character; set it again")
    return str(value)


def _username(value: Any) -> str:
    if re.search(r"[:\s]", name := _credential(value)):
        raise PrivateError("holds a colon or a space; give the user's name alone")
    return name


Registry = Annotated[str, matching("registry", rf"\*|{_REGISTRY}", "is not a registry; write it like docker.io")]
LoginHost = Annotated[
    str, matching("registry", _REGISTRY, "is not one registry or mirror; write it like docker.io or 192.0.2.4:5000")
]
Certificates = Annotated[str, Kind("PEM or @file", _certificates, may_be_sealed=True)]


class ProxyConfig(Section):
    url: Annotated[str, Kind("URL", _proxy, may_be_sealed=True)] = Field(
        description="The proxy, such as http://192.0.2.3:3128. With a password in it, set it as a secret."
    )
    exclude: Many[Annotated[str, Kind("name or range", _excluded, may_be_sealed=True)]] = Field(
        (), description="Names, `.domains` and ranges to reach directly. The cluster's own are added."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    short_form = "string"


class LoginConfig(Section):
    username: Annotated[str, Kind("text", _username, may_be_sealed=True)] = Field(
        description="The user at the registry."
    )
    password: Annotated[str, Kind("text", _credential, may_be_sealed=True)] = Field(
        description="The password or token. Set it as a secret."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str | int | float):
            raise PrivateError("is not a mapping; give `username` and `password`")
        return value


class SiteKeys(Section):
    ntp: Many[net.NameOrAddress] = Field((), description="Time servers, in place of the image's. Not on Docker.")
    proxy: ProxyConfig | None = Field(None, description="The HTTP proxy for the nodes' downloads and image pulls.")
    trusted_cas: Many[Certificates] = Field(
        (), alias="trustedCAs", description="More authorities for the nodes to trust: PEM, or `@file`."
    )
    registry_credentials: dict[LoginHost, LoginConfig] = Field(
        {}, description="Logins for image pulls, by the host of a registry or of a mirror."
    )
