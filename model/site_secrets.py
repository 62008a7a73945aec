"""The site's passwords, which are never shown, even where the stack file has them in clear."""

import re

from kubewright.model.placeholders import PLACEHOLDER
from kubewright.model.plan import Plan


def without_passwords(plan: Plan) -> Plan:
    """The very same Plan if it has none."""
    site = plan.site
    logins = {name: login.model_copy(update={"password": PLACEHOLDER}) for name, login in site.logins.items()}
    proxy = site.proxy and site.proxy.model_copy(
        update={"url": re.sub(r"(?<=://).*@", f"{PLACEHOLDER}@", site.proxy.url)}
    )
    public = site.model_copy(update={"logins": logins, "proxy": proxy})
    return plan if public == site else plan.model_copy(update={"site": public})
