"""What the site's network asks of every node."""

from collections.abc import Iterator

from kubewright.model.plan import Login, Proxy, Site
from kubewright.model.planner.draft import Draft, attempt


def problems(draft: Draft) -> Iterator[str]:
    yield from attempt(_clock, draft)


def _clock(draft: Draft) -> Iterator[str]:
    if draft.config.cluster.ntp and draft.backend.containers:
        yield f"cluster.ntp: has no effect on {draft.backend.name}, whose nodes have this machine's clock; remove it"


def build(draft: Draft) -> Site:
    given = draft.config.cluster
    return Site(
        ntp=tuple(dict.fromkeys(given.ntp)),
        proxy=Proxy(url=given.proxy.url, exclude=tuple(dict.fromkeys(given.proxy.exclude))) if given.proxy else None,
        trusted_cas=tuple(dict.fromkeys(given.trusted_cas)),
        logins={name: Login(**dict(each)) for name, each in sorted(given.registry_credentials.items())},
    )
