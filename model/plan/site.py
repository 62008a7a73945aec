"""What the site's network asks of every node."""

from typing import Annotated

from pydantic import Field

from kubewright.model.effects import Edit, just, keys
from kubewright.model.plan.base import Frozen


class Proxy(Frozen):
    url: str
    exclude: tuple[str, ...] = ()  # the user's; `Plan.no_proxy` has all


class Login(Frozen):
    username: str
    password: str = Field(repr=False)


class Site(Frozen):
    ntp: Annotated[tuple[str, ...], Edit("update", "cluster.ntp", "time servers", just())] = ()
    proxy: Annotated[Proxy | None, Edit("restart", "cluster.proxy", show=just())] = None
    # each one PEM certificate or more
    trusted_cas: Annotated[tuple[str, ...], Edit("update", "cluster.trustedCAs", "trusted CAs", just())] = ()
    logins: Annotated[
        dict[str, Login], Edit("update", "cluster.registryCredentials", "registry credentials", keys)
    ] = {}
