"""The systemd units that back a stack up each night, from this machine and as this user."""

import getpass
import json
import shlex
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.tools.setup import cache

_TEMPLATES = Path(__file__).parents[2] / "stacks/systemd"


def _word(text: str) -> str:
    """systemd reads JSON's escapes within quotes, and expands % everywhere."""
    return json.dumps(text, ensure_ascii=False).replace("%", "%%")


@dataclass(frozen=True)
class Timer:
    folder: Path  # absolute
    project: str
    stack: str

    @property
    def _name(self) -> str:
        return f"kubewright-backup-{self.project}-{self.stack}"

    @property
    def _settings(self) -> str:
        return f"/etc/{self._name}.env"

    def files(self) -> dict[str, str]:
        folder = str(self.folder)
        if not folder.isprintable() or folder.endswith((" ", "\\")):  # WorkingDirectory has no quoting
            raise KubewrightError(f"--systemd: a unit cannot name the folder {folder!r}; choose another")
        values = {
            "project": self.project,
            "stack": self.stack,
            "user": getpass.getuser(),
            "folder": folder.replace("%", "%%"),
            "cache": _word(f"KUBEWRIGHT_CACHE={cache.root()}"),
            "program": _word(f"{sysconfig.get_path('scripts')}/kubewright").replace("$", "$$"),
            "settings": self._settings,
        }
        return {
            f"systemd/{self._name}{path.suffix}": path.read_text().format_map(values)
            for path in sorted(_TEMPLATES.iterdir())
        }

    def commands(self) -> list[str]:
        return [
            f"sudo sh -c 'umask 077; touch {self._settings}'",
            f"sudoedit {self._settings}    # the service's file says what goes there",
            f"sudo cp {shlex.quote(str(self.folder / 'systemd' / self._name))}.* /etc/systemd/system/",
            f"sudo systemctl enable --now {self._name}.timer",
            f"sudo systemctl start {self._name}.service    # a first backup, now",
        ]
