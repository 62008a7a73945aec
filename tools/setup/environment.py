"""The environment variables that select the installed tools and the state store."""

import os
import sysconfig
from pathlib import Path

from kubewright.tools.setup import cache, layout
from kubewright.tools.setup.store import Store

NO_DOWNLOADS = {"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"}
# Pulumi prints the outputs last, where a dozen lines for each node push changes and errors off the screen.
SUPPRESS_OUTPUTS = "PULUMI_OPTION_SUPPRESS_OUTPUTS"


def selecting(home: str) -> dict[str, str]:
    # The project file names no virtual environment, so Pulumi takes the first python3 on PATH.
    first = [sysconfig.get_path("scripts"), str(layout.bin_folder())]
    rest = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if folder not in first]
    return {
        "PATH": os.pathsep.join(first + rest),
        "KUBEWRIGHT_CACHE": str(cache.root()),
        "PULUMI_HOME": str(layout.pulumi_home(home)),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }


def shell(project: Path) -> dict[str, str]:
    """For a user's shell."""
    store = Store(project)
    # At every run Pulumi tries to download the plugin of each installed SDK, used or not, and waits for it to fail.
    out_of_reach = layout.plugin_origin("stacks", "command") != "released"
    return (
        selecting("stacks")
        | (NO_DOWNLOADS if out_of_reach else {})
        | {SUPPRESS_OUTPUTS: os.environ.get(SUPPRESS_OUTPUTS, "true")}
        | store.variables()
        | {"KUBECONFIG": str(store.folder / "kubeconfig"), "TALOSCONFIG": str(store.folder / "talosconfig")}
    )
