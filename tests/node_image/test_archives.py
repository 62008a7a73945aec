import json
import re
import tarfile

import pytest

from kubewright.tools import node_image
from kubewright.tools.node_image import archives
from kubewright.tools.setup.errors import SetupError

VERSION = node_image.VERSIONS[-1]


def test_a_tar_depends_on_content_alone(tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\n")
    first = archives.write(tmp_path / "first.tar", {"bin/run": script, "etc/note": b"text"})
    second = archives.write(tmp_path / "second.tar", {"etc/note": b"text", "bin/run": b"#!/bin/sh\n"})
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as tar:
        assert {each.name: each.mode for each in tar} == {
            "bin": 0o755,
            "bin/run": 0o755,
            "etc": 0o755,
            "etc/note": 0o644,
        }


def test_a_version_that_is_not_on_offer_names_those_that_are():
    with pytest.raises(SetupError, match=r"Kubernetes 1\.30\.0\. Choose one of 1\.32\.3, "):
        node_image.ensure("1.30.0")


def test_the_file_system_holds_nothing_of_the_builder_or_that_nodes_must_not_share(lab):
    with tarfile.open(node_image.rootfs()) as tar:
        names = tar.getnames()
        assert "opt/cni/bin/bridge" in names
        assert not [name for name in names if re.search(r"ssh_host_|kubelet|^etc/.*(etcd|wants/keepalived)", name)]
        assert tar.getmember("etc/machine-id").size == 0
        assert tar.getmember("etc/resolv.conf").issym()
        assert tar.extractfile("etc/apt/sources.list").read() == b"deb http://deb.debian.org/debian trixie main\n"


def test_the_bundle_has_every_image_that_kubeadm_asks_for(lab):
    top = f"opt/kubewright/kubernetes/{VERSION}"
    found = {"all": set(), "control-plane": set()}
    with tarfile.open(node_image.bundle(VERSION)) as tar:
        assert tar.extractfile(f"{top}/etcd-tag").read().strip() == b"3.5.16-0"
        for member in tar:
            if match := re.fullmatch(rf"{top}/images/(.+)/.+\.tar", member.name):
                with tarfile.open(fileobj=tar.extractfile(member)) as image:
                    (manifest,) = json.load(image.extractfile("manifest.json"))
                found[match[1]] |= {tag.removeprefix("registry.k8s.io/") for tag in manifest["RepoTags"]}
    assert found == {
        "all": {
            "pause:3.10",
            "pause:3.10.1",
            "coredns/coredns:v1.12.1",
            f"kube-proxy:v{VERSION}",
            "kubewright/busybox:1",
        },
        "control-plane": {
            "etcd:3.5.16-0",
            *(f"kube-{name}:v{VERSION}" for name in ("apiserver", "controller-manager", "scheduler")),
        },
    }
