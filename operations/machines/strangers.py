"""What to say of something that has a node's place, and that Kubewright made under another cluster id.

The id follows from the identity, so a stack whose state was lost meets its own machines as another cluster's.
"""

from kubewright.model.identity import Mark
from kubewright.operations.reporting.findings import Finding


def is_namesake(mark: Mark | None, node: str) -> bool:
    return mark is not None and mark.node == node


def namesake(what: str) -> Finding:
    """`what` names the machines or the network."""
    return Finding(
        f"{what}: made by Kubewright for a cluster of this name that the stack's state does not know",
        "if the state was lost, delete nothing and run `kubewright adopt BACKUP` (docs/recovery.md); "
        "if another stack owns it, change cluster.name and the addresses",
    )
