"""The keys of `cluster` for a site behind a firewall."""

from typing import Annotated

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.documents import Content
from kubewright.model.config.section import Section
from kubewright.model.config.values import Many, Text, matching

Registry = Annotated[
    str, matching("registry", r"\*|[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?", "is not a registry; write it like docker.io")
]


class ProxyConfig(Section):
    url: Annotated[str, net.url("http", "https", example="http://192.0.2.3:3128")] = Field(description="The proxy.")
    exclude: Many[Text] = Field((), description="Names and ranges to reach directly. The cluster's own are added.")


class LoginConfig(Section):
    username: Text = Field(description="The user at the registry.")
    password: Text = Field(description="The password or token. Set it as a secret.")


class SiteKeys(Section):
    ntp: Many[Text] = Field((), description="Time servers.")
    proxy: ProxyConfig | None = Field(None, description="The HTTP proxy for the nodes' downloads and image pulls.")
    trusted_cas: Many[Content] = Field((), alias="trustedCAs", description="More CAs to trust: PEM, or `@file`.")
    registry_credentials: dict[Registry, LoginConfig] = Field({}, description="Logins, by registry.")
