"""The user's patches under kubeadm's own validator."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from shlex import quote

from kubewright.model.plan import Node, Plan
from kubewright.model.plan.kubeadm import NodeKubeadm, PatchOrigin
from kubewright.operations.clients.process import run
from kubewright.operations.distributions.kubeadm import documents, host, layout
from kubewright.operations.distributions.linux import Linux
from kubewright.operations.reporting.findings import Finding

Validator = Callable[[Sequence[str]], list[str]]  # what kubeadm says against each text
_VALIDATE = ("config", "validate", "--config", "/dev/stdin")


def on_machine(linux: Linux, machine: Node, node: Node) -> Validator:
    """With the kubeadm of the node's version where the machine has that, and else with the one that it runs."""
    kubeadm = f"PATH={quote(host.bundle(node))}/bin:{layout.BIN}:$PATH kubeadm {' '.join(_VALIDATE)}"

    def validate(texts: Sequence[str]) -> list[str]:
        asked = (f'said=$(printf %s {quote(text)} | {kubeadm} 2>&1) || echo "${{said:-it failed}}"' for text in texts)
        return list(linux.ask(machine, {f"text{n}": each for n, each in enumerate(asked)}, timeout=60).values())

    return validate


def from_node_image(version: str) -> Validator:
    from kubewright.tools import node_image

    def validate(texts: Sequence[str]) -> list[str]:
        done = (run([str(node_image.binary("kubeadm", version)), *_VALIDATE], stdin=text.encode()) for text in texts)
        return [each.stderr.decode(errors="replace") or "it failed" if each.returncode else "" for each in done]

    return validate


def findings(plan: Plan, nodes: Iterable[Node], validate: Validator) -> Iterator[Finding]:
    """Each names the first patch with which kubeadm no longer takes the whole."""
    distinct: list[NodeKubeadm] = []
    for given in (node.kubeadm for node in nodes):
        if given and given.patches and all(given.patches != other.patches for other in distinct):
            distinct.append(given)
    verdicts = validate([documents.trial(plan, given.patches) for given in distinct]) if distinct else []
    for given in (given for given, verdict in zip(distinct, verdicts, strict=True) if verdict):
        steps = validate([documents.trial(plan, given.patches[: n + 1]) for n in range(len(given.patches))])
        # A later patch may mend an earlier one.
        number = max((n + 1 for n, said in enumerate(steps[:-1]) if not said), default=0)
        problem = _complaint(steps[-1])
        yield Finding(
            f"{_place(given.origins[number], problem)}: kubeadm refuses it ({problem})",
            "correct the patch; a field that only a later Kubernetes has can be added after the upgrade",
        )


def _complaint(said: str) -> str:
    kept = [line for line in said.splitlines() if line.strip() and not re.match(r"[IW]\d{4} |To see the stack", line)]
    return re.sub(r"^(error: )?(error unmarshaling configuration \S+\{.*?\}: )?", "", " ".join(kept))[:400]


def _place(origin: PatchOrigin, problem: str) -> str:
    words = set(re.findall(r"[\w-]+", problem))
    named = [path.split(".") for path in origin.lines if path.rpartition(".")[2] in words - {"kind", "name"}]
    return origin.of(*max(named, key=lambda path: (len(words.intersection(path)), len(path)), default=[]))
