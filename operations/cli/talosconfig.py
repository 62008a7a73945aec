"""`kubewright talosconfig`"""

from kubewright.operations.cli.client_config import command_for

command = command_for("talosconfig", "~/.talos/config")
