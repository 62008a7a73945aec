"""What the site's network asks of every node."""

from collections.abc import Iterator

from kubewright.model.plan import Login, Proxy, Site
from kubewright.model.planner.draft import Draft


def problems(draft: Draft) -> Iterator[str]:
    yield from ()


def build(draft: Draft) -> Site:
    given = draft.config.cluster
    return Site(
        ntp=given.ntp,
        proxy=Proxy(**dict(given.proxy)) if given.proxy else None,
        trusted_cas=given.trusted_cas,
        logins={name: Login(**dict(each)) for name, each in sorted(given.registry_credentials.items())},
    )
