"""Where Helm finds a chart: in a repository, in an OCI registry or on this machine."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from kubewright.model.errors import ConfigError
from kubewright.model.plan import Chart

GENERATED = Path(".kubewright/charts")  # relative, because the path is stored in the state
CONFIG_KEYS = {"cilium": "cilium", "proxmox-csi": "csi", "metrics-server": "metricsServer", "volcano": "volcano"}


@dataclass(frozen=True)
class Source:
    chart: str
    repo: str | None = None
    version: str | None = None
    digest: str | None = None  # of a local chart, whose edits the provider does not notice


def locate(release: str, chart: Chart) -> Source:
    if chart.repo:
        name = chart.chart.rpartition("/")[2] if chart.chart.startswith("oci://") else chart.chart
        if chart.repo.startswith("oci://"):
            return Source(f"{chart.repo.rstrip('/')}/{name}", version=chart.version)
        return Source(name, chart.repo, chart.version)
    if chart.chart.startswith("oci://"):
        return Source(chart.chart, version=chart.version)
    path = Path(chart.chart)
    if not (path.is_file() or (path / "Chart.yaml").is_file()):
        key = CONFIG_KEYS.get(release, f"charts.{release}")
        fix = "give the path from the project's folder, or set `repo`"
        raise ConfigError([f"addons.{key}.chart: {chart.chart} is no archive, nor a folder with a Chart.yaml; {fix}"])
    # The path stays as it was typed: an absolute one would differ for everyone who shares the stack.
    return Source(chart.chart, digest=digest(path))


def digest(path: Path) -> str:
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    # Hidden files (.git, an editor's leftovers) differ between checkouts of the same chart.
    names = sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file())
    lines = (f"{name} {digest(path / name)}" for name in names if not any(p.startswith(".") for p in name.parts))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def write_chart(folder: Path, name: str, files: Mapping[str, str]) -> None:
    """A chart of our own, unless it is there."""
    if folder.is_dir():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        (scratch / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": name, "version": "1.0.0"}))
        for path, text in files.items():
            (scratch / path).parent.mkdir(exist_ok=True)
            (scratch / path).write_text(text, encoding="utf-8")
        scratch.rename(folder)
    except OSError:
        if not folder.is_dir():  # otherwise another stack of this project was quicker
            raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
