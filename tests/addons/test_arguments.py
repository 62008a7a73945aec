"""A bad argument gets one message, in the argument's name, before anything is declared."""

import asyncio

import pulumi
import pytest
import yaml

from kubewright.components import Cilium, CiliumArgs, ProxmoxCsi, ProxmoxCsiArgs
from tests.addons import plans

PASSWORD = "a-users-own-password"


def kubeconfig(server="https://192.0.2.10:6443", **user):
    return yaml.safe_dump(
        {
            "clusters": [{"name": "a", "cluster": {"server": server}}],
            "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        }
    )


COMMON = {"kubeconfig": kubeconfig(token=PASSWORD), "version": "1.20.2", "endpoint": "192.0.2.10"}
FAST = {"storage": "ceph", "default": True}
CSI = COMMON | {"token": plans.TOKEN, "region": "lab", "storage_classes": {"fast": FAST}}


def refusal(build):
    with pytest.raises(pulumi.RunError) as caught:
        build()
    [message] = str(caught.value).splitlines()
    assert PASSWORD not in message
    return message


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"version": None}, "version: is missing"),
        ({"version": "1.x"}, "version: 1.x is not one exact version"),
        ({"chart": "./nowhere"}, "chart: ./nowhere is no archive"),
        ({"values": PASSWORD}, "values: the value is not a mapping"),
        ({"wait": "no"}, "wait: is not True or False"),
        ({"distribution": "tallos"}, "distribution: tallos is not one of"),
        ({"distribution": "none"}, "distribution: none is not"),
        ({"distribution": "talos"}, "endpoint: has no effect on Talos"),
        ({"endpoint": None}, "endpoint: is missing"),
        ({"pods": ["10.244.0.1/16"]}, "pods[0]: 10.244.0.1/16 is not the start of its range"),
        ({"pods": ["10.244.0.0/16", "10.245.0.0/16"]}, "pods: repeat a family"),
        ({"node_mask": {"ipv4": 40}}, "node_mask.ipv4: 40 is out of range"),
        ({"load_balancers": ["192.0.2.9-192.0.2.1"]}, "load_balancers[0]: 192.0.2.9-192.0.2.1 ends before it starts"),
        ({"gateway_api": True, "gateway_crds": "nowhere.yaml"}, "gateway_crds: [Errno 2] No such file"),
        (
            {"load_balancers": "192.0.2.9", "values": {"kubeProxyReplacement": False}},
            "values.kubeProxyReplacement: with false, Cilium cannot announce load_balancers",
        ),
        ({"kubeconfig": ""}, "kubeconfig: is not a kubeconfig"),
        ({"kubeconfig": None}, "kubeconfig: is not a kubeconfig"),
        ({"kubeconfig": "/home/me/.kube/config"}, "kubeconfig: is not a kubeconfig"),
        ({"kubeconfig": f"a: [{PASSWORD}"}, "kubeconfig: is not a kubeconfig"),
        ({"kubeconfig": kubeconfig(tokenFile="nowhere")}, "kubeconfig: cannot read nowhere"),
        ({"kubeconfig": kubeconfig(username="me", password=PASSWORD)}, "kubeconfig: username is not supported"),
        ({"kubeconfig": kubeconfig("http://192.0.2.10", token=PASSWORD)}, "kubeconfig: has no login over TLS"),
    ],
)
def test_cilium(edits, expected):
    assert refusal(lambda: Cilium("lab", CiliumArgs(**COMMON | edits))).startswith(f"Cilium lab: {expected}")


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"token": PASSWORD}, "token: is not of the form"),
        ({"endpoint": None}, "endpoint: is missing"),
        ({"endpoint": f"https://me:{PASSWORD}@pve1"}, "endpoint: the value holds a user name or password"),
        ({"region": None}, "region: is missing"),
        ({"ca_file": "nowhere.pem"}, "ca_file: nowhere.pem cannot be read"),
        ({"ca_file": "nowhere.pem", "insecure": True}, "ca_file: has no effect"),
        ({"storage_classes": None}, "storage_classes: is missing"),
        ({"storage_classes": {"a": FAST, "b": FAST}}, "storage_classes: a and b are each the default"),
        ({"storage_classes": {"a": FAST | {"fstyp": "xfs"}}}, "storage_classes.a.fstyp: unknown key; did you mean"),
    ],
)
def test_proxmox_csi(edits, expected):
    assert refusal(lambda: ProxmoxCsi("lab", ProxmoxCsiArgs(**CSI | edits))).startswith(f"ProxmoxCsi lab: {expected}")


@pytest.mark.parametrize("value", [PASSWORD, f"{PASSWORD} that is no name"])
def test_a_secret_is_refused_where_it_would_be_stored_in_clear_text(value):
    asyncio.set_event_loop(asyncio.new_event_loop())
    args = CiliumArgs(**COMMON, namespace=pulumi.Output.secret(value))
    assert refusal(lambda: Cilium("lab", args)).startswith("Cilium lab: namespace: is a secret")
