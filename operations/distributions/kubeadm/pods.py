"""Pieces of shell for a control plane's static pods."""

from kubewright.model.plan import Node, Plan
from kubewright.operations.distributions.kubeadm import vip

# In the order in which to stop them: the API server stops badly without etcd.
ALL = ("kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd")


def stop(node: Node, names: str) -> str:
    """`names` are words for the shell. The kubelet starts the pods again."""
    return f"""\
export CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1  # of registry logins, at every call
running() {{ ctr -n k8s.io tasks list | grep -q "^$1 .*RUNNING"; }}
for name in {names}; do
  for id in $(ctr -n k8s.io containers list -q \\
    "labels.\\"io.kubernetes.container.name\\"==$name,labels.\\"io.kubernetes.pod.name\\"==$name-{node.name}"); do
    ctr -n k8s.io tasks kill "$id" 2>/dev/null || continue
    for _ in $(seq 100); do running "$id" || continue 2; sleep 0.2; done
    ctr -n k8s.io tasks kill -s KILL "$id" || true
  done
done"""


def await_api(plan: Plan, node: Node) -> str:
    return f"""\
deadline=$(($(date +%s) + {plan.rollout.timeout // 2}))
until {vip.readiness(node)}; do
  [ "$(date +%s)" -lt $deadline ] || {{ echo "the API server did not come back" >&2; exit 1; }}
  sleep 0.5
done"""
