"""Set-up against a loopback mirror that is laid out like the official download sites."""

import hashlib
import io
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from kubewright.tools.setup import cache, environment, layout, main, needs, plugins, programs, versions
from tests.lab import tools
from tests.model.samples import ROOT

STACK = """config:
  kubewright:cluster: {distribution: talos, kubernetesVersion: 1.34.3, talos: {version: 1.12.6}}
  kubewright:proxmox: {endpoint: "https://pve1.example.org:8006", hosts: [pve1], datastore: local-zfs}
  kubewright:network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
  kubewright:pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.11}
"""


def program(name):
    return f"#!/bin/sh\necho official {name}\n".encode()


def archive(path):
    member, packed = tarfile.TarInfo(path), io.BytesIO()
    body = program(os.path.basename(path))
    member.size, member.mode = len(body), 0o755
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(body))
    return packed.getvalue()


def publish(site, system="linux", machine="amd64"):
    """Each publisher has its own names and its own form of checksum list."""

    def put(place, asset, body, checksums, line="{sha256}  {asset}\n"):
        folder = site.folder / place
        folder.mkdir(parents=True)
        (folder / asset).write_bytes(body)
        digests = {name: hashlib.new(name, body).hexdigest() for name in ("sha1", "sha256")}
        others = f"{'0' * 64}  other-{asset}\n" if "{asset}" in line else ""
        (folder / checksums).write_text(others + line.format(asset=asset, **digests))

    def github(repository, version):
        return f"github.com/{repository}/releases/download/v{version}"

    version = versions.PULUMI
    asset = f"pulumi-v{version}-{system}-{machine.replace('amd64', 'x64')}.tar.gz"
    put(github("pulumi/pulumi", version), asset, archive("pulumi/pulumi"), f"pulumi-{version}-checksums.txt")
    for name in plugins.NAMES:
        version, owner = versions.plugin(name), "muhlba91" if name == "proxmoxve" else "pulumi"
        put(
            github(f"{owner}/pulumi-{name}", version),
            f"pulumi-resource-{name}-v{version}-{system}-{machine}.tar.gz",
            archive(f"pulumi-resource-{name}"),
            f"pulumi-{name}_{version}_checksums.txt",
            "{sha1}  ./{asset}\n" if name in ("tls", "libvirt") else "{sha256}  {asset}\n",
        )
    put(
        f"dl.k8s.io/release/v1.34.3/bin/{system}/{machine}", "kubectl", program("kubectl"), "kubectl.sha256", "{sha256}"
    )
    put(github("siderolabs/talos", "1.12.6"), f"talosctl-{system}-{machine}", program("talosctl"), "sha256sum.txt")
    asset = "coredns_1.15.0_linux_amd64.tgz"
    put(github("coredns/coredns", "1.15.0"), asset, archive("coredns"), f"{asset}.sha256")


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def project(tmp_path, site, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("name: kubewright\nruntime: python\n")
    (folder / "Pulumi.lab.yaml").write_text(STACK)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("KUBEWRIGHT_MIRROR", site.url)
    return folder


@pytest.fixture
def registry_cache(tmp_path, monkeypatch):
    """A new cache that already has what package registries gave to the real one."""
    real, new = cache.root(), tmp_path / "cache"
    if not (real / "assembled").exists():
        pytest.skip("this machine got the official Pulumi, so nothing was built from registries")
    new.mkdir()
    for name in ("assembled", "conda", "go"):
        (new / name).symlink_to(real / name)
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(new))
    monkeypatch.delenv("KUBEWRIGHT_UPSTREAM", raising=False)


def test_a_mac_gets_its_own_downloads_and_no_docker_stack(project, site, empty_cache, monkeypatch, capsys):
    publish(site, "darwin", "arm64")
    monkeypatch.setenv("PATH", str(project))  # so there is no apt-get, sudo or Go
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    shutil.copy(ROOT / "Pulumi.dev.yaml", project)
    assert main(["--stack", "dev"]) == 1
    assert "a Docker stack needs Linux on x86-64, and this is Darwin on arm64" in capsys.readouterr().err
    assert site.requests == []

    assert main(["--stack", "lab"]) == 0
    assert output(layout.bin_folder() / "talosctl") == "official talosctl"
    assert {layout.plugin_origin("stacks", name) for name in ("command", "tls", "kubernetes", "proxmoxve")} == {
        "released"
    }


def test_a_stack_may_take_its_config_from_the_project_file_and_lie_in_a_folder(project):
    shared = "name: kubewright\nruntime: python\nstackConfigDir: stacks\n"
    sections = {key: {"value": value} for key, value in yaml.safe_load(STACK)["config"].items()}
    (project / "Pulumi.yaml").write_text(shared + yaml.safe_dump({"config": sections}))
    (project / "stacks").mkdir()
    (project / "stacks/Pulumi.other.yaml").write_text("config: {}\n")
    assert needs.of_stack(project, "other") == needs.Needs(("command", "tls", "proxmoxve", "kubernetes"), talos=True)


def test_official_releases_need_no_go_and_a_second_run_no_network(project, site, empty_cache, monkeypatch):
    publish(site)
    monkeypatch.setenv("PATH", str(project))

    assert main(["--stack", "lab"]) == 0
    for name in ("pulumi", "kubectl", "talosctl"):
        assert output(layout.bin_folder() / name) == f"official {name}"
    for name in ("command", "tls", "kubernetes", "proxmoxve"):
        folder = layout.plugin_folder("stacks", name) / ("escorted" if name == "proxmoxve" else "")
        assert output(folder / f"pulumi-resource-{name}").startswith("official")
    assert output(programs.coredns()) == "official coredns"
    assert layout.plugin_origin("stacks", "libvirt") is None
    assert not (empty_cache / "go").exists()
    assert not (empty_cache / "conda").exists()
    assert "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION" not in environment.shell(project)

    site.requests.clear()
    assert main(["--stack", "lab"]) == 0
    assert site.requests == []


def test_a_stack_gets_the_talosctl_of_its_talos_version(project, site, empty_cache, monkeypatch):
    monkeypatch.setattr("kubewright.tools.setup.conda.CHANNEL", site.url)  # so that a failure stays on loopback too
    publish(site)
    releases = site.folder / "github.com/siderolabs/talos/releases/download"
    (releases / "v1.12.6").rename(releases / "v1.12.5")
    (project / "Pulumi.lab.yaml").write_text(STACK.replace("1.12.6", "1.12.5"))

    assert main(["--stack", "lab"]) == 0
    assert (layout.bin_folder() / "talosctl").resolve().parent.name == "talosctl-1.12.5"


def test_a_tampered_release_is_not_installed_and_the_rest_is_kept(project, site, empty_cache, capsys):
    publish(site)
    next(site.folder.rglob("pulumi-resource-tls-*")).write_bytes(archive("tampered"))

    assert main([]) == 1
    errors = capsys.readouterr().err
    assert "has checksum" in errors
    assert "could not set up: tls plugin." in errors
    assert not layout.plugin_folder("stacks", "tls").exists()
    assert layout.plugin_origin("stacks", "command") == "released"


def test_without_releases_registries_serve_and_it_says_so(project, site, registry_cache, capsys):
    assert main([]) == 0
    assert "pulumi-command 1.2.1 is out of reach" in capsys.readouterr().err
    assert output(layout.bin_folder() / "pulumi", "version") == f"v{versions.PULUMI}"
    assert f"v{versions.KUBECTL}" in output(layout.bin_folder() / "kubectl", "version", "--client")
    assert [layout.plugin_origin("stacks", name) for name in ("command", "tls")] == ["stand-in", "wrapped provider"]
    assert environment.shell(project)["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] == "true"

    site.requests.clear()
    assert main([]) == 0
    assert site.requests == []


def test_a_build_is_announced_with_its_length(project, empty_cache, capsys):
    assert programs.official_unless_built(programs.releases.pulumi(), "pulumi") is None
    assert "HTTP 404. Building it from package registries takes about 6 minutes" in capsys.readouterr().err


def test_a_real_stack_never_gets_a_hypervisors_stand_in(project, site, empty_cache, capsys):
    publish(site)
    next(site.folder.rglob("pulumi-resource-proxmoxve-*")).unlink()
    tools.install_plugin("proxmoxve")

    assert main(["--stack", "lab"]) == 1
    assert "this stack needs the released proxmoxve plugin" in capsys.readouterr().err
    assert layout.plugin_origin(tools.HOME, "proxmoxve") == "stand-in"
    assert not layout.plugin_folder("stacks", "proxmoxve").exists()
    assert environment.shell(project)["PULUMI_HOME"] != tools.environment()["PULUMI_HOME"]


def test_supplied_plugins_get_a_home_of_their_own(project, empty_cache, tmp_path, monkeypatch, capsys):
    usual, folder = tools.environment()["PULUMI_HOME"], tmp_path / "upstream"
    folder.mkdir()
    monkeypatch.setenv("KUBEWRIGHT_UPSTREAM", str(folder))
    assert main([]) == 1
    assert "holds no executable" in capsys.readouterr().err

    (folder / "pulumi-resource-command").write_bytes(program("command"))
    (folder / "pulumi-resource-command").chmod(0o755)
    tools.install_plugin("command")
    assert output(layout.plugin_folder(tools.HOME, "command") / "pulumi-resource-command") == "official command"
    assert tools.environment()["PULUMI_HOME"] != usual
    assert f"from {folder} (command: upstream," in tools.describe()


def test_the_dev_stack_needs_no_kubernetes_plugin():
    assert needs.of_stack(Path(__file__).parents[2], "dev") == needs.Needs(("command", "tls"), node_image="1.34.3")


def test_a_stack_with_encrypted_settings_is_still_served(project):
    (project / "Pulumi.lab.yaml").write_text(STACK.replace('"https://pve1.example.org:8006"', '{secure: "v1:a:b"}'))
    assert needs.of_stack(project, "lab") == needs.Needs(("command", "tls", "proxmoxve", "kubernetes"), talos=True)


@pytest.mark.parametrize(
    ("stack", "edit", "message"),
    [
        ("prod", ("", ""), "there is no Pulumi.prod.yaml"),
        ("lab", ("count: 1", "count: 2"), "pools.control.count"),
        ("lab", ("config:", "config: ["), "Pulumi.lab.yaml"),
    ],
)
def test_a_bad_stack_file_is_reported_before_any_download(project, site, empty_cache, capsys, stack, edit, message):
    (project / "Pulumi.lab.yaml").write_text(STACK.replace(*edit))
    assert main(["--stack", stack]) == 1
    assert message in capsys.readouterr().err
    assert site.requests == []
    assert not (project / ".kubewright").exists()
