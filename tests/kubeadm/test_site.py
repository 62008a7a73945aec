"""The keys for a site behind a firewall, and the endpoint's move."""

import re
import tomllib
from shlex import split

import pytest

from kubewright.model import clear_passwords, endpoint
from kubewright.model.changes import changes, describe, refusals
from kubewright.model.config.values import Sealed
from kubewright.model.errors import ConfigError
from kubewright.operations.distributions.kubeadm import Kubeadm, reaching, site
from tests.docker.cluster import dev
from tests.kubeadm import jobs

IDENTITY = jobs.identity()
CA = IDENTITY.etcd.certificate
SECRET = "s3cr3t"
PRIVATE = {
    "proxy": {"url": f"http://me:{SECRET}%40@192.0.2.3:3128"},
    "registryCredentials": {"docker.io": {"username": "me", "password": f'{SECRET} "\\\n\U0001f511'}},
}


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({"proxy": {"url": f"http://me:{SECRET}@proxy"}}, "has no port"),
        ({"proxy": {"url": f"me:{SECRET}/x@proxy:3128"}}, "percent-encode"),
        ({"proxy": f"socks5://me:{SECRET}@proxy:1080"}, "is not an HTTP proxy's URL"),
        ({"proxy": {"url": "http://proxy:3128", "exclude": "a.org,b.org"}}, "list each by itself"),
        ({"trustedCAs": [SECRET]}, "is not PEM certificates"),
        ({"trustedCAs": [CA + IDENTITY.etcd.key]}, "holds a private key"),
        ({"trustedCAs": [CA + CA[:200]]}, "is not PEM certificates"),
        ({"registryCredentials": {"docker.io": SECRET}}, "give `username` and `password`"),
        ({"registryCredentials": {"docker.io": {"username": f"me:{SECRET}", "password": "a"}}}, "name alone"),
        ({"registryCredentials": {"*": {"username": "me", "password": SECRET}}}, "is not one registry"),
        ({"ntp": ["a.org b.org"]}, "cluster.ntp[0]"),
        ({"ntp": ["192.0.2.1"]}, "has no effect on docker"),
    ],
)
def test_a_mistake_gets_one_message_that_repeats_no_password(cluster, words):
    with pytest.raises(ConfigError) as error:
        jobs.plan(cluster=cluster)
    (problem,) = error.value.problems
    assert words in problem
    assert SECRET not in problem


def test_values_get_one_spelling():
    proxy = {"url": "http://proxy:3128/", "exclude": ["*.Example.org", "198.51.100.7/24", "2001:DB8::1"]}
    made = jobs.plan(cluster={"proxy": proxy, "trustedCAs": [f"# ours\r\n{CA}".replace("\n", "\r\n"), CA]}).site
    assert made.proxy.url == "http://proxy:3128"
    assert made.proxy.exclude == (".example.org", "198.51.100.0/24", "2001:db8::1")
    assert made.trusted_cas == (CA,)


def test_a_password_in_clear_is_shown_nowhere():
    made = jobs.plan(cluster=PRIVATE, vms=True)
    listed = describe(changes(jobs.plan(vms=True), made))
    shown = Kubeadm(jobs.job(made, IDENTITY)).show(made.nodes[0], secrets=False)
    assert "registry credentials" in listed
    assert "192.0.2.3:3128" in shown
    assert SECRET not in listed + shown + repr(made)
    assert {f"{SECRET}@", f"{SECRET}%40"} < set(made.site.secrets)


def test_a_password_in_clear_is_told_from_an_encrypted_one():
    logins = PRIVATE["registryCredentials"] | {"quay.io": {"username": "me", "password": Sealed("[secret 00000000]")}}
    found = clear_passwords.problems({"kubewright:cluster": PRIVATE | {"registryCredentials": logins}})
    keys = ["cluster.proxy.url", 'cluster.registryCredentials["docker.io"].password']
    assert [each.partition(": ")[0] for each in found] == keys
    assert SECRET not in str(found)
    assert clear_passwords.problems({"kubewright:cluster": {"proxy": "http://192.0.2.3:3128"}}) == []


@pytest.mark.slow
def test_pulumi_refuses_a_password_in_clear_also_beside_an_encrypted_one(lab, tmp_path):
    project = dev(tmp_path, **PRIVATE)
    project.set_secret("cluster.proxy.url", PRIVATE["proxy"]["url"])
    said = project.preview(check=False)
    assert said.returncode
    refused = set(re.findall(r"(\S+): holds a password in clear", said.stdout))
    assert refused == {'cluster.registryCredentials["docker.io"].password'}
    assert SECRET not in said.stdout + project.state_text()
    assert "Traceback" not in said.stdout


def test_a_login_is_toml_for_the_host_that_containerd_asks():
    (text,) = split(site._tables(jobs.plan(cluster=PRIVATE), "cri"))
    configs = tomllib.loads(text)["plugins"]["cri"]["registry"]["configs"]
    assert configs == {"registry-1.docker.io": {"auth": PRIVATE["registryCredentials"]["docker.io"]}}


def test_a_node_of_a_stack_without_these_keys_has_nothing_due():
    assert site.records(jobs.plan(), IDENTITY).due("0123456789abcdef") == []
    assert site.records(jobs.plan(), IDENTITY).due("runtime_proxy_unfinished") == [site.PROXY]


def at(host, *names, vip=None, previous=None):
    cluster = {"endpoint": host and f"{host}.example.org", "apiNames": [f"{name}.example.org" for name in names]}
    return jobs.plan(cluster=cluster, network={"vip": vip}, previous=previous)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("a", "b", "add it to cluster.apiNames"),
        ("a", "bb", "add it to cluster.apiNames"),
        ("ab", "bb", None),
        ("ab", "b", None),
        ("ab", "bc", "would drop a.example.org"),
        ("aab", "bb", "would drop a.example.org"),
        ("ab", "bac", None),
    ],
)
def test_nodes_move_only_between_names_that_every_certificate_has(old, new, words):
    """The first letter is the endpoint, and the others are `apiNames`."""
    found = refusals(at(*old), at(*new, previous=at(*old)))
    assert [words in each for each in found] == ([True] if words else [])


def test_beside_a_vip_the_endpoint_moves_at_once_and_the_run_keeps_to_the_vip():
    old = at(None, vip="192.0.2.10")
    new = at("a", vip="192.0.2.10", previous=old)
    assert refusals(old, new) == []
    assert endpoint.for_runs(new) == "https://192.0.2.10:6443"
    assert endpoint.for_runs(at("a", vip="192.0.2.10")) == "https://a.example.org:6443"


def test_a_control_planes_kubelet_stays_with_its_own_api_server():
    made = at("b")
    said = "kubelet.conf:    server: https://192.0.2.11:6443\nadmin.conf:    server: https://192.0.2.11:6443"
    assert reaching.astray(made, made.nodes[0], {"servers": said}) == ["admin.conf"]
    assert reaching.astray(made, made.nodes[-1], {"servers": said.split("\n")[0]}) == ["kubelet.conf"]
