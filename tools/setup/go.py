"""Programs built from the Go modules in tools/go, whose go.sum files pin every source."""

import hashlib
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from kubewright.tools.setup import cache, conda, versions
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import run

MODULES = Path(__file__).parent.parent / "go"
OLDEST_GO = (1, 26)
# Without debug information the compiler is faster, and its cache is smaller.
FLAGS = ["-mod=readonly", "-buildvcs=false", "-trimpath", "-gcflags=all=-dwarf=false"]
ENVIRONMENT = {"CGO_ENABLED": "0", "GOWORK": "off"}


@dataclass(frozen=True)
class Program:
    binary: str
    package: str
    minutes: int
    """On two cores, with empty caches."""
    stamp: str = ""
    """The linker variable that holds the version, and its value."""


PROGRAMS = {
    "pulumi": Program(
        "pulumi",
        "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        6,
        f"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{versions.PULUMI}",
    ),
    "bridge": Program("dynamic", "github.com/pulumi/pulumi-terraform-bridge/v3/dynamic", 2),
    "coredns": Program("coredns", ".", 2),
    "kubernetes": Program(
        "pulumi-resource-kubernetes",
        ".",
        8,
        f"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version={versions.plugin('kubernetes')}",
    ),
}


def location(name: str) -> Path:
    """Where the program is, once built. The path changes with anything that it is built from."""
    program = PROGRAMS[name]
    digest = hashlib.sha256(f"{program.package} {program.stamp}".encode())
    for source in sorted((MODULES / name).iterdir()):
        digest.update(source.read_bytes())
    return cache.root() / "go" / f"{name}-{digest.hexdigest()[:12]}" / program.binary


def _compiler() -> Path:
    if found := shutil.which("go"):
        match = re.search(r"go(\d+)\.(\d+)", run([found, "version"], env={"GOTOOLCHAIN": "local"}, cwd=Path("/")))
        if match and (int(match[1]), int(match[2])) >= OLDEST_GO:
            return Path(found)
    return conda.package("go") / "go" / "bin" / "go"


def _download(name: str) -> None:
    """Fetch just the modules that the program imports. Go does not retry, and proxies drop connections."""
    command: list[str | Path] = [_compiler(), "list", "-mod=readonly", "-deps", PROGRAMS[name].package]
    for pause in (2, 10, None):
        try:
            run(command, env=ENVIRONMENT, cwd=MODULES / name)
            return
        except SetupError:
            if pause is None:
                raise
            time.sleep(pause)


def build(name: str) -> Path:
    program, binary = PROGRAMS[name], location(name)

    def compile_into(folder: Path) -> None:
        _download(name)
        # A build takes every core, and later builds reuse the packages of earlier ones.
        with cache.locked("go-compiler"):
            say(f"Building {name} from Go modules (about {program.minutes} minutes on two cores)")
            started = time.monotonic()
            linker = f"-s -w -X {program.stamp}" if program.stamp else "-s -w"
            run(
                [_compiler(), "build", *FLAGS, "-ldflags", linker, "-o", folder / program.binary, program.package],
                # Collecting garbage less often trades memory for compile time.
                env={**ENVIRONMENT, "GOGC": os.environ.get("GOGC", "200")},
                cwd=MODULES / name,
            )
            say(f"Built {name} in {time.monotonic() - started:.0f} s")

    cache.entry(f"go/{binary.parent.name}", compile_into)
    return binary
