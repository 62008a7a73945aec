"""Plans and identities for tests that run no Pulumi."""

import base64
import copy
import datetime
import functools
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

from kubewright.model.identity import Authority, Identity
from kubewright.model.load import parse, read_stack_file
from kubewright.model.run import Job, Run

ROOT = Path(__file__).parents[2]
SMALL = {
    "cluster": {"distribution": "talos", "kubernetesVersion": "1.34.3", "talos": {"version": "1.12.6"}},
    "proxmox": {"endpoint": "https://pve1.example.org:8006", "hosts": ["pve1"], "datastore": "local-zfs"},
    "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
    "profiles": {"small": {"cpu": 2, "memory": "4Gi", "disk": "40Gi"}},
    "pools": {
        "control": {"role": "control-plane", "count": 1, "profile": "small", "firstAddress": "192.0.2.11"},
        "work": {"role": "worker", "count": 1, "profile": "small", "firstAddress": "192.0.2.21"},
    },
}


def key_pem(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def authority(name, edwards=False):
    key = ed25519.Ed25519PrivateKey.generate() if edwards else ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    signed = builder.add_extension(x509.BasicConstraints(True, None), True).sign(
        key, None if edwards else hashes.SHA256()
    )
    return Authority(certificate=signed.public_bytes(serialization.Encoding.PEM).decode(), key=key_pem(key))


@functools.cache
def identity(seed="seed"):
    """The Talos authority is Ed25519, as in a bundle that talosctl made. The bench has Pulumi's ECDSA."""
    return Identity(
        kubernetes=authority("kubernetes"),
        etcd=authority("etcd"),
        front_proxy=authority("front-proxy"),
        talos=authority("talos", edwards=True),
        service_account_key=key_pem(rsa.generate_private_key(65537, 2048)),
        seed=base64.b64encode(seed.encode() * 8).decode(),
    )


def firewall():
    """Patches after Talos's recommendation: etcd's ports are for the control planes alone."""

    def rule(name, ports, *subnets):
        selector, ingress = {"ports": ports, "protocol": "tcp"}, [{"subnet": subnet} for subnet in subnets]
        return {"kind": "NetworkRuleConfig", "name": name, "portSelector": selector, "ingress": ingress}

    documents = [
        {"kind": "NetworkDefaultActionConfig", "ingress": "block"},
        rule("apis", [6443, 10250, "50000-50001"], "192.0.2.0/24"),
        rule("etcd", ["2379-2383"], *(f"192.0.2.{number}/32" for number in (11, 12, 13, 14))),
    ]
    return [{"apiVersion": "v1alpha1"} | document for document in documents]


def sections(stack_file):
    return {key.removeprefix("kubewright:"): value for key, value in read_stack_file(stack_file.read_text()).items()}


def edited(config, edits):
    """`edits` maps dotted paths to values; None removes the key."""
    config = copy.deepcopy(config)
    for path, value in edits.items():
        *parents, last = path.split(".")
        parent = functools.reduce(lambda section, key: section.setdefault(key, {}), parents, config)
        if value is None:
            parent.pop(last, None)
        else:
            parent[last] = value
    return config


def job(edits=None, config=SMALL, who=None, previous=None):
    plan = parse({f"kubewright:{key}": value for key, value in edited(config, edits or {}).items()}, "lab", previous)
    return Job(run=Run(serial=1, plan=plan, renew_before=datetime.date.today()), identity=who or identity())
