"""`kubewright kubeconfig`"""

from kubewright.operations.cli.client_config import command_for

command = command_for("kubeconfig", "~/.kube/config")
