"""Pinned versions. conda.json, requirements.txt and the go.sum files hold the rest."""

from importlib.metadata import version

PULUMI = "3.277.0"
KUBECTL = "1.34.3"
TALOSCTL = "1.12.6"  # for the tests. A stack gets that of its own Talos version
COREDNS = "1.15.0"


def plugin(name: str) -> str:
    """The engine asks for the plugin whose version equals the Python SDK's."""
    return version(f"pulumi_{name}")
