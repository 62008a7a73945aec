"""Whether a member's own services run, and with the configuration that is on its disk."""

from collections.abc import Iterator, Mapping

import yaml

from kubewright.model.plan import API_PORT, Node, Plan
from kubewright.operations.distributions.kubeadm import kubelet, layout, vip

_CURL = "curl -fs -o /dev/null -m 4 --noproxy '*'"
KUBELET = f"{_CURL} http://127.0.0.1:10248/healthz"  # succeeds while it is well


def pods(node: Node) -> dict[str, str]:
    """Each static pod, with a command that succeeds while it is well. The steps look after etcd."""
    if not node.is_control_plane:
        return {}
    # The last two serve on loopback alone, with a certificate that they make up at each start. Nothing is sent to them.
    return {
        "kube-apiserver": f"{_CURL} --cacert {layout.PKI}/ca.crt https://{node.address}:{API_PORT}/readyz",
        "kube-controller-manager": f"{_CURL} -k https://127.0.0.1:10257/healthz",
        "kube-scheduler": f"{_CURL} -k https://127.0.0.1:10259/healthz",
    }


def _service(unit: str, check: str, files: str) -> str:
    """A command that prints what is wrong with a service."""
    return f"""\
if ! systemctl -q is-active {unit}; then echo "is not running"
elif ! {check} >/dev/null; then echo "does not answer"
else
  started=$(date +%s -d "$(TZ=UTC systemctl show --value -p ExecMainStartTimestamp {unit})") || started=0
  for file in {files}; do
    if [ -e "$file" ] && [ "$(stat -Lc %Y "$file")" -gt "$started" ]; then
      echo "has not restarted since $file changed (systemctl restart {unit})"
      break
    fi
  done
fi"""


def questions(plan: Plan, node: Node) -> dict[str, str]:
    asked = {
        "containerd": _service("containerd", "timeout 5 ctr version", layout.CONTAINERD),
        "kubelet": _service("kubelet", KUBELET, kubelet.CONFIGURATION),
    }
    if plan.network.vip and node.is_control_plane:
        # With no record, the node has stepped aside.
        asked["keepalived"] = f'[ ! -e {vip.RECORD} ] || systemctl -q is-active {vip.UNIT} || echo "is not running"'
    for name, check in pods(node).items():
        # Processes before the check, so that the answer is not that of one which has ended since.
        asked[f"{name}.processes"] = (
            f"for file in $(grep -lx {name[:15]} /proc/[0-9]*/comm || true); do"  # the kernel keeps 15 characters
            ' cat "${file%comm}cmdline" || true; printf "\\0\\0"; done'
        )
        asked[f"{name}.manifest"] = f"cat {_manifest(name)}"
        asked[f"{name}.well"] = f"{check} && echo yes"
    return asked


def ailments(node: Node, answers: Mapping[str, str]) -> Iterator[str]:
    for name in ("containerd", "kubelet", "keepalived"):
        if said := answers.get(name):
            yield f"{name} {said}"
    for name in pods(node):
        running = [line.strip("\0").split("\0") for line in answers[f"{name}.processes"].split("\0\0") if line]
        wanted = _command(answers[f"{name}.manifest"])
        if not wanted:
            yield f"{_manifest(name)} is missing or is no pod"
        elif not running:
            yield f"{name} is not running"
        elif not any(_is_running(wanted, command) for command in running):
            yield f"{name} has not restarted since {_manifest(name)} changed"
        elif not answers[f"{name}.well"]:
            yield f"{name} fails its health check"


def _manifest(name: str) -> str:
    return f"{layout.KUBERNETES}/manifests/{name}.yaml"


def _command(manifest: str) -> list[str]:
    try:
        container = yaml.safe_load(manifest)["spec"]["containers"][0]
        return [str(word) for word in (*container["command"], *container.get("args", ()))]
    except (yaml.YAMLError, LookupError, TypeError):
        return []


def _is_running(wanted: list[str], command: list[str]) -> bool:
    """The kubelet expands $(NAME), so such a word may have become anything."""
    return len(wanted) == len(command) and all(a == b or "$(" in a for a, b in zip(wanted, command, strict=True))
