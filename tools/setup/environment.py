"""The environment variables that select the installed tools and the state store."""

import os
import sysconfig
from pathlib import Path

from kubewright.tools.setup import cache, layout, versions
from kubewright.tools.setup.layout import Audience
from kubewright.tools.setup.store import Store

NO_DOWNLOADS = {"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"}


def _tools(audience: Audience) -> dict[str, str]:
    # The project file names no virtual environment, so Pulumi takes the first python3 on PATH.
    first = [sysconfig.get_path("scripts"), str(layout.bin_folder())]
    rest = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if folder not in first]
    return {
        "PATH": os.pathsep.join(first + rest),
        "KUBEWRIGHT_CACHE": str(cache.root()),
        "PULUMI_HOME": str(layout.pulumi_home(audience)),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }


def tools() -> dict[str, str]:
    """For tests, to lay over os.environ. Stand-ins serve for the hypervisors' plugins here."""
    return _tools("tests") | NO_DOWNLOADS


def state(project: Path) -> dict[str, str]:
    """The project's local state store and passphrase, except where the user has set their own."""
    return Store(project).variables()


def shell(project: Path) -> dict[str, str]:
    """For a user's shell."""
    store = Store(project)
    # At every run Pulumi tries to download the plugin of each installed SDK, used or not, and waits for it to fail.
    out_of_reach = layout.plugin_origin("stacks", "command") != "released"
    return (
        _tools("stacks")
        | (NO_DOWNLOADS if out_of_reach else {})
        | store.variables()
        | {"KUBECONFIG": str(store.folder / "kubeconfig"), "TALOSCONFIG": str(store.folder / "talosconfig")}
    )


def describe() -> str:
    """Say which way the tests run."""
    from kubewright.tools.setup.plugins import NAMES

    way = f"with upstream's code from {layout.upstream()}" if layout.upstream() else "without upstream's code"
    origins = (f"{name}: {layout.plugin_origin('tests', name) or 'not installed'}" for name in NAMES)
    return f"Pulumi {versions.PULUMI}, {way} ({', '.join(origins)})"
