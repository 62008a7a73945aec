"""Plans and identities to render from."""

import secrets
from datetime import UTC, date, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubewright.model.identity import Authority, Identity
from kubewright.model.load import parse
from kubewright.model.run import Job, Run

VERSION = "1.34.3"
DUAL_STACK = {"subnet6": "2001:db8::/64", "gateway6": "2001:db8::1"}
IPV6_FIRST = DUAL_STACK | {"pods": ["fd00:1::/56", "10.244.0.0/16"], "services": ["fd00:2::/112", "10.96.0.0/16"]}


def plan(cluster=(), network=(), work=(), vms=False, control_planes=3, previous=None):
    size = {"cpu": 2, "memory": "2Gi", "disk": "20Gi"}
    config = {
        "cluster": {"distribution": "kubeadm", "kubernetesVersion": VERSION},
        "network": {"cni": "bridge", "subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
        "pools": {
            "control": size | {"role": "control-plane", "count": control_planes, "firstAddress": "192.0.2.11"},
            "work": size | {"role": "worker", "count": 1, "firstAddress": "192.0.2.21"} | dict(work),
        },
    }
    if vms:
        config["libvirt"] = {"hosts": {"local": "qemu:///system"}}
        config["cluster"]["image"] = {"path": "node.qcow2", "preinstalled": True}
    else:
        config["docker"] = {}
    config["cluster"].update(cluster)
    config["network"] = {key: value for key, value in (config["network"] | dict(network)).items() if value}
    if "subnet6" in config["network"]:
        config["pools"]["control"]["firstAddress6"] = "2001:db8::11"
        config["pools"]["work"]["firstAddress6"] = "2001:db8::21"
    return parse(config, "test", previous)


def identity():
    authorities = {name: _authority(name) for name in ("kubernetes", "etcd", "front_proxy")}
    key = _pem(ec.generate_private_key(ec.SECP256R1()))
    return Identity(**authorities, service_account_key=key, seed=secrets.token_hex(32))


def job(plan, identity, renew_before=date(2000, 1, 1)):
    return Job(run=Run(serial=1, plan=plan, renew_before=renew_before), identity=identity)


def _authority(name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(3650))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    return Authority(certificate=certificate.public_bytes(serialization.Encoding.PEM).decode(), key=_pem(key))


def _pem(key):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
