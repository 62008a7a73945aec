"""What the site's network asks of every node."""

from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import Field

from kubewright.model.compare import is_sealed
from kubewright.model.effects import Edit, just, keys
from kubewright.model.plan.base import Frozen


class Proxy(Frozen):
    url: str = Field(repr=False)  # may hold a user name and password
    exclude: tuple[str, ...] = ()  # the user's; `Plan.no_proxy` has all

    @property
    def login(self) -> str:
        """What stands before the `@`, as it is written."""
        return "" if is_sealed(self.url) else urlsplit(self.url).netloc.rpartition("@")[0]


class Login(Frozen):
    username: str
    password: str = Field(repr=False)


def _plain(name: str) -> Any:
    """As mappings, in which an encrypted value compares as equal to the clear one in the state."""
    return lambda site: site.model_dump(include={name})[name]


class Site(Frozen):
    ntp: Annotated[tuple[str, ...], Edit("update", "cluster.ntp", "time servers", just())] = ()
    proxy: Annotated[Proxy | None, Edit("update", "cluster.proxy", show=just(), of=_plain("proxy"))] = None
    # each one PEM certificate or more
    trusted_cas: Annotated[tuple[str, ...], Edit("update", "cluster.trustedCAs", "trusted CAs", just())] = ()
    # by the host, and port if any, of a registry or a mirror
    logins: Annotated[
        dict[str, Login],
        Edit("update", "cluster.registryCredentials", "registry credentials", keys, of=_plain("logins")),
    ] = {}

    @property
    def secrets(self) -> tuple[str, ...]:
        """Secret also where the stack file has them in clear."""
        login = self.proxy.login if self.proxy else ""
        password = login.partition(":")[2] or login  # a token may stand alone
        found = (password, unquote(password), *(each.password for each in self.logins.values()))
        return tuple(dict.fromkeys(filter(None, found)))
