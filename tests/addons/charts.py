"""The real charts, where they are to be had.

KUBEWRIGHT_CHARTS may name a folder that holds each as NAME/ or NAME-VERSION.tgz, the Gateway API's standard CRDs
in gateway-api/, and Cilium's for load balancers in cilium-crds/. `python -m tests.addons.charts` downloads the missing
ones into the cache; the lab has no network.
"""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kubewright.model.addons.load_balancers import PLURALS
from kubewright.tools.setup import cache, download
from kubewright.tools.setup.errors import SetupError
from tests.lab import tools

SMALL = Path(__file__).parent / "small"
UPSTREAM = {
    "cilium": ("1.20.2", "https://helm.cilium.io"),
    "proxmox-csi-plugin": ("0.5.9", "oci://ghcr.io/sergelogvinov/charts"),
    "metrics-server": ("3.13.1", "https://kubernetes-sigs.github.io/metrics-server/"),
    "volcano": ("1.15.0", "https://volcano-sh.github.io/helm-charts"),
    "gateway-api": ("1.6.1", None),
    "cilium-crds": ("1.20.2", None),
    "tigera-operator": ("v3.32.1", "https://docs.tigera.io/calico/charts"),
    "crd.projectcalico.org.v1": ("v3.32.1", "https://docs.tigera.io/calico/charts"),
    "flux2": ("2.18.3", "https://fluxcd-community.github.io/helm-charts"),
}
CILIUM_CRDS = "https://raw.githubusercontent.com/cilium/cilium/v{}/pkg/k8s/apis/cilium.io/client/crds/{}/{}.yaml"


def find(name):
    version = UPSTREAM[name][0]
    folders = [os.environ.get("KUBEWRIGHT_CHARTS"), cache.root() / f"charts/{name}-{version}"]
    paths = (Path(folder) / file for folder in folders if folder for file in (f"{name}-{version}.tgz", name))
    return next((path.absolute() for path in paths if path.exists()), None)


def need(name):
    return find(name) or pytest.skip(f"{name} could not be downloaded; put it in the folder $KUBEWRIGHT_CHARTS")


def real_or_small(name):
    return str(find(name) or SMALL)


def verdict():
    if missing := [name for name in UPSTREAM if not find(name)]:
        return (
            f"Charts: the tests of {', '.join(missing)} were SKIPPED or got a small stand-in, as those could not be "
            "downloaded. Put them in the folder $KUBEWRIGHT_CHARTS (docs/testing.md)."
        )
    return "Charts: all were the real ones."


def _download(name, folder):
    version, repo = UPSTREAM[name]
    if name == "cilium-crds":
        (folder / name).mkdir()
        for kind, plural in PLURALS.items():
            url = CILIUM_CRDS.format(version, "v2alpha1" if "L2" in kind else "v2", plural)
            (folder / name / f"{plural}.yaml").write_text(download.text(url))
        return
    if repo is None:
        from kubewright.components.addons import gateway
        from kubewright.model.plan import Cilium

        (folder / name).mkdir()
        for url, checksum in gateway.pinned(Cilium(chart="cilium", namespace="kube-system")).items():
            shutil.copy(download.fetch(url, checksum), folder / name)
        return
    source = [f"{repo}/{name}"] if repo.startswith("oci://") else [name, "--repo", repo]
    command = ["helm", "pull", *source, "--version", version, "--destination", folder]
    subprocess.run(command, env=os.environ | tools.environment(), check=True, capture_output=True, timeout=60)


def _obtain(name):
    try:
        return find(name) or cache.entry(f"charts/{name}-{UPSTREAM[name][0]}", lambda folder: _download(name, folder))
    except (SetupError, OSError, subprocess.SubprocessError):
        return None


if __name__ == "__main__":
    with ThreadPoolExecutor(len(UPSTREAM)) as pool:
        list(pool.map(_obtain, UPSTREAM))
