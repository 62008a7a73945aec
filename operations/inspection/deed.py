"""The check that runs before Pulumi deletes a VM: that the id still belongs to the VM which Pulumi made.

Pulumi forgets a deed that has passed even if the deletion then fails, so it also refuses what would make that fail.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kubewright.model import files
from kubewright.model.errors import KubewrightError
from kubewright.model.history import Resource, StoredCluster, plain, stored_clusters
from kubewright.model.identity import Mark
from kubewright.model.load import parse
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import guests, hardware, obstacles
from kubewright.operations.machines.proxmox.access import Access
from kubewright.operations.machines.proxmox.api import TOKEN_VARIABLE, Api, ProxmoxError
from kubewright.operations.machines.proxmox.deed import Deed
from kubewright.operations.machines.proxmox.guests import UNCHECKED_VARIABLE, Guest
from kubewright.operations.machines.proxmox.hardware import Config
from kubewright.operations.project import stack_state
from kubewright.operations.project.stack_files import stack_name
from kubewright.operations.reporting.progress import say, wait
from kubewright.tools.project_files import OnDisk, read_config, stack_folder

_LOCK_TIMEOUT = 300


def verify(deed: Deed) -> None:
    node = deed.mark.node
    if str(deed.vm_id) in os.environ.get(UNCHECKED_VARIABLE, "").replace(",", " ").split():
        say(node, f"not checking whose VM {deed.vm_id} is, as {UNCHECKED_VARIABLE} says")
        return

    def check() -> None:
        api, guest, config = _look(deed)
        if not guest or config is None:
            return
        if (mark := hardware.mark_of(guest.id, config)) != deed.mark:
            ours = guests.owned(guest, config, deed.mark.cluster_id)
            if mark and ours and mark.node == node and _is_in_state(deed, mark):
                return  # ours had gone, and Pulumi has made its successor before it drops this deed
            raise guests.usurped(api, guest, node, ours)
        obstacles.refuse(node, obstacles.of_protection(guest, config, deleting=True))
        guests.require_unlocked(guest, config)

    wait(node, "its VM", check, _LOCK_TIMEOUT)


def _look(deed: Deed) -> tuple[Api, Guest | None, Config | None]:
    """What has the id, by the first way and token that can tell. On a lost host nothing is deleted."""
    failures: dict[str, None] = {}
    for access in _ways(deed):
        for credentials in _credentials(deed):
            try:
                api = Api(access.proxmox, credentials)
                guest = guests.index(api).get(deed.vm_id)
                if guest and guest.host not in access.lost_hosts:
                    guests.require_online(api, guest)
                    return api, guest, guests.config_of(api, guest)
                if guest or guests.sees_all(api):  # the provider may have a better token
                    return api, None, None
                failures[f"the token {api.token_id} lacks VM.Audit on /vms"] = None
            except ProxmoxError as error:
                failures[error.problem if error.status == 401 else str(error)] = None
    raise KubewrightError(
        f"{deed.mark.node}: cannot tell whether VM {deed.vm_id} is still ours, so it is not deleted: "
        f"{'; '.join(failures)}.\n"
        f"If the token was replaced, export the new one as {TOKEN_VARIABLE}; `pulumi destroy` then needs "
        f"--run-program. To go on unchecked, look at the VM yourself and set {UNCHECKED_VARIABLE}={deed.vm_id}."
    )


def _credentials(deed: Deed) -> Iterator[Credentials]:
    """Those that were stored, and then today's: Pulumi gives a deletion its old input."""
    yield deed.credentials
    if deed.credentials.proxmox_token and os.environ.get(TOKEN_VARIABLE):
        yield Credentials()
    yield from (today for today in _tokens(deed) if today.proxmox_token)


def _ways(deed: Deed) -> Iterator[Access]:
    """A host may have been lost since the deed was stored. A program of the user's own says so only in its run."""
    stored = Access(proxmox=deed.proxmox)
    files = ((stack, Access.in_file(path, deed.proxmox.endpoints)) for stack, path in _files())
    yield next((today for stack, today in files if today and today != stored and _own(deed, stack)), stored)
    for stack in (*dict(_files()), None):
        yield from (Access.of(run.plan) for cluster in _own(deed, stack) if (run := cluster.history.intent))


def _files() -> list[tuple[str, Path]]:
    """Pulumi does not tell a command its stack."""
    return [(stack, path) for path in sorted(stack_folder().glob("Pulumi.*.*")) if (stack := stack_name(path))]


def _marks(resources: Iterable[Resource]) -> list[Mark]:
    found = (Mark.find(str(plain(one.get("inputs", {}).get("smbios", {})).get("family"))) for one in resources)
    return [mark for mark in found if mark]


def _own(deed: Deed, stack: str | None) -> list[StoredCluster]:
    """The deed's cluster, if that stack has it."""
    try:
        resources = stack_state.resources(stack_state.export(stack))
    except KubewrightError:  # another stack, perhaps under another passphrase
        return []
    clusters = stored_clusters(resources) or [StoredCluster(resources=resources)]
    return [it for it in clusters if any(mark.cluster_id == deed.mark.cluster_id for mark in _marks(it.resources))]


def _is_in_state(deed: Deed, mark: Mark) -> bool:
    return any(mark in _marks(it.resources) for stack in (*dict(_files()), None) for it in _own(deed, stack))


def _tokens(deed: Deed) -> Iterator[Credentials]:
    """Of the stacks that use the same API, so that no token goes to another."""
    for stack, path in _files():
        with suppress(KubewrightError):  # another stack's file, perhaps under another passphrase
            if "kubewright:proxmox" in read_config(path):
                config = stack_state.config(stack)
                with files.reading(OnDisk(path.parent)):
                    proxmox = parse(config, stack).proxmox
                if proxmox and not set(proxmox.endpoints).isdisjoint(deed.proxmox.endpoints):
                    yield Credentials.from_config(config)
