"""Stack configs and images for the libvirt tests."""

import subprocess

from kubewright.components.machines import libvirt_xslt
from kubewright.model.identity import Authority, Identity
from kubewright.model.load import parse
from kubewright.model.run import Job, Run
from kubewright.operations.machines.libvirt import Libvirt, names

AUTHORITY = Authority(certificate="not a certificate: only its digest is used", key="")
IDENTITY = Identity(kubernetes=AUTHORITY, etcd=AUTHORITY, front_proxy=AUTHORITY, service_account_key="", seed="seed")

# The back end and the claim, without the steps, which would wait for guests that boot nothing.
MACHINES_ONLY = """
import json

import pulumi
from pulumi import ComponentResource, Output, ResourceOptions

from kubewright.components.machines.libvirt import LibvirtBackend
from kubewright.components.pool import VmPool
from kubewright.model.run import Credentials
from tests.libvirt.stacks import job

texts = pulumi.runtime.config.get_config_env()
work = job({key.partition(":")[2]: json.loads(text) for key, text in texts.items() if key.startswith("kubewright:")})
migrating = ResourceOptions(state_migrations=LibvirtBackend.migrations(work.plan))
root = ComponentResource("test:index:Root", "root", opts=migrating)
child = ResourceOptions(parent=root)
identity = Output.secret(work.identity)
backend = LibvirtBackend(work.plan, Output.from_input(work.identity.cluster_id), identity, Credentials(), child)
before = ComponentResource("test:index:Before", "before")
pool = VmPool("pool", work.plan.nodes, backend, Output.secret(work.model_dump_json()), before, child)
pulumi.export("incarnations", pool.incarnations)
"""


def config(uri, image, **pool):
    work = {"role": "worker", "count": 1, "cpu": 1, "memory": "512Mi", "disk": "2Gi", "firstAddress": "192.0.2.21"}
    return {
        "cluster": {"name": "lab", "distribution": "none", "image": {"path": str(image)}},
        "libvirt": {"hosts": {"local": uri}},
        "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.254"},
        "pools": {"work": work | pool},
    }


def job(sections, previous=None):
    plan = parse({f"kubewright:{key}": value for key, value in sections.items()}, "dev", previous)
    return Job(run=Run(serial=1, plan=plan, renew_before="2030-01-01"), identity=IDENTITY)


def hypervisor(sections, previous=None):
    return Libvirt(job(sections, previous))


def define_as_the_provider_would(host, libvirt, tmp_path):
    """Through the real stylesheet, but not started: a test host has no IOMMU, and its kernel may not shape traffic."""
    node = libvirt.plan.nodes[0]
    mark = IDENTITY.mark(node)
    libvirt.fetch_image(node)
    volumes = [names.boot_volume(mark), names.seed_volume(mark)]
    for volume in volumes:
        host.virsh("vol-create-as", "kubewright", volume, "2G", "--format", "qcow2")
    paths = [host.virsh("vol-path", volume, "kubewright") for volume in volumes]
    sheet = tmp_path / "domain.xsl"
    sheet.write_text(libvirt_xslt.domain(node, libvirt.plan.network, "qemu", paths))
    plain = f"""<domain type="qemu"><name>{node.name}</name><description>{mark}</description>
        <memory unit="MiB">512</memory><os><type arch="x86_64" machine="q35">hvm</type></os><cpu/>
        <features><acpi/></features><devices>
        <interface type="bridge"><mac address="{node.mac}"/><source bridge="br0"/><model type="virtio"/>
        </interface><channel type="unix"><target type="virtio" name="org.qemu.guest_agent.0"/></channel>
        <rng model="virtio"><backend model="random">/dev/urandom</backend></rng></devices></domain>"""
    done = subprocess.run(["xsltproc", sheet, "-"], input=plain, capture_output=True, text=True, check=True)
    host.virsh("define", "--validate", "/dev/stdin", stdin=done.stdout)
    return node


def idle_image(path, tag="", size="64M"):
    """A disk whose boot sector greets the serial port and halts, so that its guest costs no CPU."""
    code = b"\xba\xf8\x03"  # mov dx, 0x3f8
    for byte in f"idle guest {tag}\n".encode():
        code += bytes([0xB0, byte, 0xEE])  # mov al, byte; out dx, al
    code += b"\xfa\xf4\xeb\xfd"  # cli; hlt; jmp back to the hlt
    raw = path.with_suffix(".sector")
    raw.write_bytes(code.ljust(510, b"\0") + b"\x55\xaa")
    subprocess.run(["qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, path], check=True)
    subprocess.run(["qemu-img", "resize", "-q", path, size], check=True)
    return path


def assert_destroy_leaves_only_the_image(project, host):
    project.destroy()
    assert (host.domains(), host.networks()) == ([], [])
    assert [name.startswith("kubewright-") for name in host.volumes()] == [True]
