"""The check that runs before Pulumi deletes a VM: that the id still belongs to the VM which Pulumi made.

Pulumi forgets a deed that has passed even if the deletion then fails, so it also refuses what would make that fail.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.model.history import plain
from kubewright.model.identity import Mark
from kubewright.model.load import parse
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import guests, hardware, obstacles
from kubewright.operations.machines.proxmox.api import TOKEN_VARIABLE, Api, ProxmoxError
from kubewright.operations.machines.proxmox.deed import Deed
from kubewright.operations.machines.proxmox.guests import UNCHECKED_VARIABLE, Guest
from kubewright.operations.machines.proxmox.hardware import Config
from kubewright.operations.project import stack_files, stack_state
from kubewright.operations.reporting.progress import say, wait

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
    """What has the id, by the first token that can tell."""
    failures: dict[str, None] = {}
    for credentials in _credentials(deed):
        try:
            api = Api(deed.proxmox, credentials)
            if guest := guests.index(api).get(deed.vm_id):
                return api, guest, guests.config_of(api, guest)
            # The index leaves out what a token may not see, and the provider may have a better token.
            if api.privileges("/vms").get("VM.Audit"):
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
    yield from (today for _, today in _stacks(deed) if today.proxmox_token)


def _is_in_state(deed: Deed, mark: Mark) -> bool:
    """In any stack of the project, since a program of the user's own has no settings by which to tell."""
    for stack in (*filter(None, map(stack_files.stack_name, Path().glob("Pulumi.*.*"))), None):
        with suppress(KubewrightError):
            stored = stack_state.resources(stack_state.export(stack))
            if any(plain(one.get("inputs", {}).get("smbios", {})).get("family") == str(mark) for one in stored):
                return True
    return False


def _stacks(deed: Deed) -> Iterator[tuple[str, Credentials]]:
    """Pulumi does not tell a command its stack. These use the same API, so that no token goes to another."""
    for path in sorted(Path().glob("Pulumi.*.*")):
        with suppress(KubewrightError):  # another stack's file, perhaps under another passphrase
            if (stack := stack_files.stack_name(path)) and "kubewright:proxmox" in stack_files.read_config(path):
                config = stack_state.config(stack)
                if (proxmox := parse(config, stack).proxmox) and proxmox.endpoint == deed.proxmox.endpoint:
                    yield stack, Credentials.from_config(config)
