"""What `status` can find, and what mends it."""

from dataclasses import dataclass
from enum import Enum


class Remedy(Enum):
    """In the order in which `kubewright repair` applies them. Each value says what it does to its subjects."""

    START = "power on {}"
    RENEW = "take {} out of Kubernetes and etcd, to join afresh"
    FORGET = "take {} out of Kubernetes and etcd for good"
    RESTART = "restart {}, behind the usual gates"
    UNCORDON = "uncordon {}"
    REAPPLY = "put back the objects of {} as Helm recorded them"
    UP = "run `pulumi up --refresh`, which brings every machine, node and add-on to the Plan"


@dataclass(frozen=True)
class Trouble:
    subject: str
    what: str
    remedy: Remedy | str = Remedy.UP  # a text says what only the user can do
    drift: bool = False  # the cluster works, but not as planned

    @property
    def fix(self) -> str:
        return "run `kubewright repair`" if isinstance(self.remedy, Remedy) else self.remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.what}" if self.subject else self.what
