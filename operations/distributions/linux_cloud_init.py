"""The parts of cloudInit that are due on a running machine, applied by its own cloud-init and then checked."""

import hashlib
from shlex import quote
from typing import Any

import yaml

from kubewright.model.cloud_init_edits import LIVE, entries
from kubewright.model.plan import Node, Plan
from kubewright.operations.distributions.linux_scripts import LOGS, lines, write
from kubewright.operations.distributions.linux_settings import Setting

_FILE = "/run/kubewright-cloud-init/config.yaml"
_LOG = f"{LOGS}/cloud-init.log"
# The first boot's config lies under ours, and these modules would act on more of it than was edited.
_NOTHING_ELSE = {
    "datasource_list": ["None"],  # where no source is cached, as in a container, it must not look for one
    "groups": [],
    "user": None,
    **dict.fromkeys(("package_upgrade", "apt_upgrade", "package_reboot_if_required", "apt_reboot_if_required"), False),
}
_MODULES = {"users": "users_groups", "packages": "package_update_upgrade_install"}


def settings(plan: Plan, node: Node) -> list[Setting]:
    """In the order of a first boot."""
    names = plan.cloud_init_due.get(node.name, ())
    config = plan.cloud_config(node)
    due = {key: {n: items for n, items in entries(config, key).items() if n in names} for key in LIVE}
    deferred = {name for name, items in due["write_files"].items() if any(item.get("defer") for item in items)}
    packages = [item for items in due["packages"].values() for item in items]
    return [
        *(_file(name, items) for name, items in due["write_files"].items() if name not in deferred),
        *(_user(name, items) for name, items in due["users"].items()),
        *(_time_zone(str(items[0])) for items in due["timezone"].values()),
        *([_packages(packages)] if packages else []),
        *(_file(name, items) for name, items in due["write_files"].items() if name in deferred),
    ]


def _file(name: str, items: list[dict[str, Any]]) -> Setting:
    last = items[-1]
    path = quote(str(last["path"]))
    check = f"[ -e {path} ]"
    if isinstance(last.get("content"), str) and not last.get("encoding") and not last.get("append"):
        check = f"[ \"$(sha256sum <{path})\" = '{hashlib.sha256(last['content'].encode()).hexdigest()}  -' ]"
    return _setting("write_files", name, [item | {"defer": False} for item in items], check)


def _user(name: str, items: list[Any]) -> Setting:
    # `passwd` would go into useradd's arguments, and is ignored for an account that exists.
    given = [
        {"hashed_passwd" if key == "passwd" else key: value for key, value in item.items()}
        for item in items
        if isinstance(item, dict)
    ]
    login = str(given[0]["name"]) if given else "default"
    return _setting("users", name, given or items, f"id -- {quote(login)}" if login != "default" else "true")


def _time_zone(zone: str) -> Setting:
    check = f'[ "$(cksum </etc/localtime)" = "$(cksum <{quote(f"/usr/share/zoneinfo/{zone}")})" ]'
    return _setting("timezone", "timezone", zone, check)


def _packages(packages: list[Any]) -> Setting:
    # The module fails for a package that it did not install. It fetches the lists once in a machine's life.
    return _setting("packages", "packages", packages, "true", "rm -f /var/lib/cloud/instances/*/sem/update_sources")


def _setting(key: str, name: str, value: Any, check: str, first: str = "") -> Setting:
    """cloud-init's output may quote the config, so it stays on the node. `--file` moved between its versions."""
    run = f"CLOUD_CFG={_FILE} cloud-init single --name {_MODULES.get(key, key)} --frequency always"
    complaint = f"cloud-init did not apply cluster.cloudInit.{key}; the reason is in {_LOG} on the node"
    script = lines(
        f"trap 'rm -f {_FILE}' EXIT",
        write(_FILE, yaml.safe_dump(_NOTHING_ELSE | {key: value}), "600"),
        first,
        # Without the lock's descriptor, which a daemon that a package starts would keep.
        f"{{ {run} && {check}; }} </dev/null >{_LOG} 2>&1 9>&- || {{ echo {quote(complaint)} >&2; exit 1; }}",
    )
    return Setting(f"cloud-init-{hashlib.sha256(name.encode()).hexdigest()[:12]}", f"cloudInit {key}", script)
