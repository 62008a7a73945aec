"""Which of the user's settings a node has. Unlike a Setting's, a record is of the value and not of the script.

So a release that words a script otherwise restarts nothing.
"""

import hmac
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubewright.model.cloud_shell import RECORDS
from kubewright.model.identity import Identity
from kubewright.operations.distributions.linux_scripts import lines

NONE, UNFINISHED = "none", "unfinished"


def digest(identity: Identity, value: Any) -> str:
    """Keyed, since anyone on the node may read it, and the value may be a password."""
    text = json.dumps(value, sort_keys=True).encode()
    return hmac.digest(identity.derive("kubeadm/records"), text, "sha256").hex()[:16] if value else NONE


def _word(name: str) -> str:
    return name.replace(" ", "_")


def path(name: str) -> str:
    return f"{RECORDS}/{_word(name)}"


@dataclass(frozen=True)
class Records:
    identity: Identity
    wanted: Mapping[str, Any] = field(repr=False)  # by name; empty where the node is to have none

    def due(self, applied: str) -> list[str]:
        """`applied` is what the command APPLIED printed."""
        found = {name: state for name, _, state in (word.rpartition("_") for word in applied.split())}
        return [name for name, it in self.wanted.items() if found.get(_word(name), NONE) != digest(self.identity, it)]

    def begin(self, names: Iterable[str]) -> str:
        """From here on they are due whatever is wanted, so that half of a change is undone too."""
        return _write(dict.fromkeys(names, UNFINISHED))

    def finish(self, names: Iterable[str]) -> str:
        return _write({name: digest(self.identity, self.wanted[name]) for name in names})


def _write(states: Mapping[str, str]) -> str:
    written = [f"echo {_word(name)}_{state} >{path(name)}" for name, state in states.items()]
    return lines(f"mkdir -p {RECORDS}", *written, f"sync {' '.join(map(path, states))}") if states else ""
