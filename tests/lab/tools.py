"""Installs what the tests need, and selects it. The plugins get a home of their own, since two are stand-ins."""

import sys
from functools import partial

from kubewright.tools import node_image
from kubewright.tools.node_image import slurm
from kubewright.tools.setup import cache, conda, debian, docker, layout, plugins, programs, versions
from kubewright.tools.setup.command_line import run_together
from kubewright.tools.setup.environment import NO_DOWNLOADS, selecting
from kubewright.tools.setup.errors import SetupError
from tests.libvirt import vm_image

HOME = "lab"
KUBERNETES = ("1.34.3", "1.34.0", "1.33.4")
STAND_INS = {name: f"tests.plugins.{name}" for name in ("proxmoxve", "libvirt")}
PACKAGES = (
    *("curl", "dnsmasq-base", "genisoimage", "iproute2", "iptables", "libvirt-clients", "libvirt-daemon-system"),
    *("openssh-client", "qemu-system-x86", "qemu-utils", "xsltproc", "age", "openssl", "systemd"),
)


def environment():
    """To lay over os.environ."""
    return selecting(HOME) | NO_DOWNLOADS


def describe():
    """Which way the tests run."""
    way = f"with upstream's code from {layout.upstream()}" if layout.upstream() else "without upstream's code"
    origins = (f"{name}: {layout.plugin_origin(HOME, name) or 'not installed'}" for name in plugins.NAMES)
    return f"Pulumi {versions.PULUMI}, {way} ({', '.join(origins)})"


def install_plugin(name):
    plugins.install(HOME, name, STAND_INS.get(name))


def _from_conda(program, package):
    cache.link(layout.bin_folder() / program, conda.package(package) / "bin" / program)


def _system_packages():
    docker.install()
    debian.install(PACKAGES)
    from tests.kubeadm import company  # late, since it imports this package

    company.install()  # which needs apt's lists


def install():
    plugins.check_upstream()
    run_together(
        {
            "pulumi": programs.pulumi,
            "kubectl": programs.kubectl,
            **{f"{name} plugin for tests": partial(install_plugin, name) for name in plugins.NAMES},
            **{f"node image {version}": partial(node_image.prepare, version) for version in KUBERNETES},
            "Slurm's node image": slurm.prepare,
            "VM image": vm_image.disk,
            "talosctl": programs.talosctl,
            "helm": partial(_from_conda, "helm", "kubernetes-helm"),
            "actionlint": partial(_from_conda, "actionlint", "actionlint"),
            "S3 server": partial(_from_conda, "minio", "minio-server"),
            "system packages": _system_packages,
        }
    )


def main():
    try:
        install()
    except SetupError as error:
        sys.exit(f"error: {error}")
