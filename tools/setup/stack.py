"""Makes a stack exist in the state store, and hands out its credentials."""

import base64
import hashlib
import json
import re
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from kubewright.tools.setup import cache, environment, layout, needs
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import run
from kubewright.tools.setup.store import PASSPHRASE, Store, write_private

SALT_LINE = re.compile(r"^encryptionsalt:[ \t]*['\"]?([^\s'\"]*).*\n?", re.MULTILINE)
SECURE_VALUE = re.compile(r"^[^#\n]*\bsecure:", re.MULTILINE)
CREDENTIALS = ("kubeconfig", "talosconfig")


def _fits(salt: str, passphrase: str) -> bool:
    """Pulumi's salt is `v1:SALT:v1:NONCE:TEXT`, where TEXT is a known word under the derived key."""
    try:
        _, seed, _, nonce, text = salt.split(":")
        key = hashlib.pbkdf2_hmac("sha256", passphrase.encode(), base64.b64decode(seed), 1_000_000)
        AESGCM(key).decrypt(base64.b64decode(nonce), base64.b64decode(text), None)
    except (ValueError, InvalidTag):
        return False
    return True


def drop_foreign_salt(store: Store, name: str) -> None:
    """Pulumi writes its salt into the stack file. Once committed, it locks out checkouts with another passphrase."""
    path = needs.stack_file(store.project, name)
    text = path.read_text()
    salt = SALT_LINE.search(text)
    if not salt or not store.is_local or _fits(salt[1], store.passphrase()):
        return
    if store.holds(name) and not store.generates_passphrase:
        raise SetupError(
            f"your passphrase does not fit the stack {name}. Set {PASSPHRASE} to the one it was made with."
        )
    if SECURE_VALUE.search(text):
        raise SetupError(
            f"{path.name} holds secrets that were encrypted with another passphrase. Set {PASSPHRASE} to that one, or"
            " delete the file's `encryptionsalt` line and `secure:` values and set the secrets again."
        )
    path.write_text(SALT_LINE.sub("", text))
    say(f"Removed another checkout's encryptionsalt from {path.name}; it protected no value there.")


def _pulumi(project: Path, *arguments: str) -> str:
    program = layout.bin_folder() / "pulumi"
    return run([program, *arguments, "--non-interactive"], env=environment.shell(project), cwd=project)


def select(project: Path, name: str) -> None:
    store = Store(project)
    with cache.locked(f"project-{hashlib.sha256(bytes(store.project)).hexdigest()}"):
        store.create()
        drop_foreign_salt(store, name)
        _pulumi(project, "stack", "select", "--create", name)


def write_credentials(project: Path, name: str) -> list[str]:
    """Mirror the stack's credentials in .kubewright/, and return the kinds that it has."""
    folder = Store(project).folder
    outputs = json.loads(_pulumi(project, "stack", "output", "--stack", name, "--json", "--show-secrets"))
    for kind in CREDENTIALS:
        file, current = folder / f"{name}.{kind}", folder / kind
        if outputs.get(kind):
            write_private(file, outputs[kind])
            cache.link(current, file)
        else:
            file.unlink(missing_ok=True)
            if current.is_symlink() and not current.exists():
                current.unlink()
    return [kind for kind in CREDENTIALS if outputs.get(kind)]
