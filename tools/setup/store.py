"""A project's .kubewright folder: its local state store and generated passphrase."""

import os
import secrets
from pathlib import Path

import yaml

from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError

BACKEND = "PULUMI_BACKEND_URL"
PASSPHRASE = "PULUMI_CONFIG_PASSPHRASE"
PASSPHRASE_FILE = "PULUMI_CONFIG_PASSPHRASE_FILE"
# Names the project that a shell was last activated for. Its settings are not the user's own.
ACTIVE = "KUBEWRIGHT_PROJECT"
# Otherwise Pulumi rewrites a NAME.attrs in place with each checkpoint, and cannot read a stack whose `up` died there.
NO_SIDECARS = "?metadata=skip"


def write_private(path: Path, text: str) -> None:
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    scratch.replace(path)


class Store:
    def __init__(self, project: Path) -> None:
        self.project = project.resolve()
        self.folder = self.project / ".kubewright"
        self._state = self.folder / "state"
        self._passphrase = self.folder / "passphrase"

    def _defaults(self) -> dict[str, str]:
        # A store that was made with sidecars keeps its URL, since Pulumi remembers the selected stack by URL.
        query = "" if os.path.exists(self._state / ".pulumi/meta.yaml.attrs") else NO_SIDECARS
        return {BACKEND: f"file://{self._state}{query}", PASSPHRASE_FILE: str(self._passphrase)}

    def _users_own(self, name: str) -> bool:
        stores = (self, Store(Path(os.environ.get(ACTIVE, self.project))))
        ours = (store._defaults()[name].removesuffix(NO_SIDECARS) for store in stores)
        return os.environ.get(name, "").removesuffix(NO_SIDECARS) not in ("", *ours)

    def _named_backend(self) -> str | None:
        try:
            return str(yaml.safe_load((self.project / "Pulumi.yaml").read_text())["backend"]["url"])
        except (OSError, yaml.YAMLError, KeyError, TypeError):
            return None  # Pulumi itself reports a broken project file

    @property
    def is_local(self) -> bool:
        return not self._users_own(BACKEND) and not self._named_backend()

    @property
    def generates_passphrase(self) -> bool:
        return PASSPHRASE not in os.environ and not self._users_own(PASSPHRASE_FILE)

    def variables(self) -> dict[str, str]:
        variables = {ACTIVE: str(self.project)}
        if not self._users_own(BACKEND):
            variables[BACKEND] = self._named_backend() or self._defaults()[BACKEND]
        if self.generates_passphrase:
            variables[PASSPHRASE_FILE] = str(self._passphrase)
        return variables

    def holds(self, stack: str) -> bool:
        return any(self._state.glob(f".pulumi/stacks/*/{stack}.json"))

    def passphrase(self) -> str:
        if PASSPHRASE in os.environ:
            return os.environ[PASSPHRASE]
        path = self._passphrase if self.generates_passphrase else Path(os.environ[PASSPHRASE_FILE])
        try:
            return path.read_text().strip()
        except OSError as error:
            raise SetupError(f"{PASSPHRASE_FILE}: cannot read {path}: {error.strerror}") from error

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        # The folder ignores itself, because a user's own project may not know to.
        (self.folder / ".gitignore").write_text("*\n")
        self._state.mkdir(exist_ok=True)
        if not self.generates_passphrase or self._passphrase.exists():
            return
        if self.is_local and self.holds("*"):
            raise SetupError(
                f"{self._state} holds stacks, but {self._passphrase} is missing. A new passphrase could not read them."
                f" Restore that file, or set {PASSPHRASE} to the passphrase that they were made with."
            )
        write_private(self._passphrase, f"{secrets.token_urlsafe(32)}\n")
        say(f"Generated the passphrase {self._passphrase}. Back it up: the stacks' secrets are lost without it.")
