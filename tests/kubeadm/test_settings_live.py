"""One real cluster with no VIP, at a site with a proxy and a CA of its own. Each test goes on from the one before."""

import json
import re
import ssl
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import urllib3
from cryptography import x509

from tests.docker import cluster
from tests.docker.cluster import docker as engine
from tests.kubeadm import company
from tests.lab import wait_for
from tests.lab.certificates import Certificates

pytestmark = pytest.mark.slow

GATEWAY, FIRST = "10.213.7.1", "10.213.7.11"
CONTROL, WORKER = "dev-control-1", "dev-work-1"
NAME = f"{CONTROL}.kubewright-dev"  # Docker's resolver knows it, and kubeadm does not
REGISTRY, MIRROR = (f"{name}.example.test:{company.REGISTRY_PORT}" for name in ("registry", "mirror"))
ISSUER = f"https://{GATEWAY}:{company.ISSUER_PORT}"
POLICY, AUDIT_LOG = "/etc/kubernetes/audit.yaml", "/var/log/audit/api.log"
CONTROL_PLANE = f"""\
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - {{name: oidc-issuer-url, value: "{ISSUER}"}}
    - {{name: oidc-client-id, value: lab}}
    - {{name: audit-policy-file, value: {POLICY}}}
    - {{name: audit-log-path, value: {AUDIT_LOG}}}
    - {{name: feature-gates, value: WatchList=true}}
  extraVolumes:
    - {{name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}}
etcd: {{local: {{extraArgs: {{quota-backend-bytes: 4000000000}}}}}}
---
kind: KubeProxyConfiguration
metricsBindAddress: 0.0.0.0:10249
"""
KUBELET = cluster.QUICK_HEARTBEAT | {"maxPods": 50, "systemReserved": {"memory": "100Mi"}}


def policy(resource):
    rules = [{"level": "Metadata", "resources": [{"group": "", "resources": [resource]}]}]
    return json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})


@pytest.fixture(scope="module")
def site(docker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    names = [host.partition(":")[0] for host in (REGISTRY, MIRROR)]
    certificates = Certificates.create(folder, [*names, GATEWAY])
    with ExitStack() as stack:
        stack.enter_context(company.hosts(folder, dict.fromkeys(names, "127.0.0.1") | {NAME: FIRST}))
        stack.enter_context(company.registry(folder, certificates, names[0]))
        proxy = stack.enter_context(company.proxy(folder))
        yield SimpleNamespace(
            ca=certificates.ca, proxy=proxy, token=stack.enter_context(company.issuer(certificates, ISSUER))
        )


@pytest.fixture(scope="module")
def project(site, tmp_path_factory):
    project = cluster.dev(tmp_path_factory.mktemp("project"), work=1)
    project.unset("network.vip")
    (project.folder / "ca.pem").write_text(site.ca.read_text())
    (project.folder / "control-plane.yaml").write_text(CONTROL_PLANE)
    (project.folder / "audit.yaml").write_text(policy("limitranges"))
    project.config["cluster"] |= {
        "trustedCAs": ["@ca.pem"],
        "registryMirrors": {"upstream.example.test": [f"https://{MIRROR}"]},
        "registryCredentials": {REGISTRY: {"username": "puller"}},
        "kubeadm": {"patches": [KUBELET]},
    }
    project.set("pools.work.kubeadm.patches", [{"kind": "KubeletConfiguration", "maxPods": 60}])
    project.set_secret("cluster.proxy.url", company.proxy_url(GATEWAY))
    project.set_secret(("cluster", "registryCredentials", REGISTRY, "password"), company.REGISTRY_PASSWORD)
    up(project)
    return project


def up(project):
    project.up("--skip-preview")
    assert not [name for name, node in cluster.nodes(project).items() if node["spec"].get("unschedulable")]


def on(node, script):
    return engine("exec", node, "sh", "-c", f"{script} || true")


def flags(node, program="kube-apiserver"):
    return on(node, f"tr '\\0' ' ' </proc/$(pidof {program})/cmdline")


def max_pods(project):
    return {name: int(node["status"]["capacity"]["pods"]) for name, node in cluster.nodes(project).items()}


def pull(project, registry):
    """ "Completed", or why the worker could not pull."""
    overrides = json.dumps({"spec": {"nodeName": WORKER}})
    options = ("--restart=Never", "--image-pull-policy=Always", f"--overrides={overrides}")
    project.kubectl("run", "pull", f"--image={registry}/tools/busybox:1", *options)

    def outcome():
        status = json.loads(project.kubectl("get", "pod", "pull", "-o", "json"))["status"]
        state = status.get("containerStatuses", [{}])[0].get("state", {})
        return state.get("terminated", {}).get("reason") or state.get("waiting", {}).get("message")

    try:
        return wait_for(outcome, "the pull", 120)
    finally:
        project.kubectl("delete", "pod", "pull", "--force")


def logs_in(site, project, address):
    (ca := project.folder / "api-ca.pem").write_text(on(CONTROL, "cat /etc/kubernetes/pki/ca.crt"))
    answer = urllib3.PoolManager(ca_certs=str(ca)).request(
        "POST",
        f"https://{address}:6443/apis/authentication.k8s.io/v1/selfsubjectreviews",
        json={},
        headers={"Authorization": f"Bearer {site.token('ada', 'lab')}"},
    )
    return answer.status == 201 and answer.json()["status"]["userInfo"]["username"] == f"{ISSUER}#ada"


def served_names(address):
    served = x509.load_pem_x509_certificate(ssl.get_server_certificate((address, 6443)).encode())
    return served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(
        x509.DNSName
    )


def config_map(project, name, namespace="kube-system"):
    return project.kubectl("get", "configmap", name, "-n", namespace, "-o", "jsonpath={.data}")


def test_new_nodes_have_their_pools_kubelet_and_pull_through_the_proxy(site, project):
    assert max_pods(project) == {CONTROL: 50, WORKER: 60}
    assert pull(project, REGISTRY) == "Completed"
    assert f"CONNECT {REGISTRY}" in site.proxy.output
    assert FIRST not in "".join(re.findall("CONNECT .*", site.proxy.output))
    assert pull(project, "upstream.example.test") != "Completed", "the registry's login is not the mirror's"


def test_the_passwords_are_for_root_alone(project):
    for word in (company.PROXY_PASSWORD, "$ecret"):
        assert word not in project.log + project.state_text()
        assert word not in project.kubectl("get", "pods,daemonsets,configmaps", "-A", "-o", "yaml")
        look = f"grep -rlsF '{word}' /etc /var/lib/kubewright /var/log /run/systemd"
        assert on(WORKER, look)
        assert on(WORKER, f"setpriv --reuid 65534 --regid 65534 --clear-groups {look}") == ""
        assert word not in on(WORKER, "systemctl show containerd kubelet; journalctl -b")


def test_a_running_cluster_takes_oidc_an_audit_policy_a_name_and_a_mirrors_login(site, project):
    kubelet = on(WORKER, "pidof kubelet")
    project.set("cluster.kubeadm", {"patches": [KUBELET, "@control-plane.yaml"], "files": {POLICY: "@audit.yaml"}})
    project.set("cluster.apiNames", [NAME])
    project.set(("cluster", "registryCredentials", MIRROR), {"username": "puller"})
    project.set_secret(("cluster", "registryCredentials", MIRROR, "password"), company.REGISTRY_PASSWORD)
    up(project)
    wait_for(lambda: logs_in(site, project, FIRST), "a login by OIDC")
    assert "--encryption-provider-config=" in flags(CONTROL)
    assert "--quota-backend-bytes=4000000000" in flags(CONTROL, "etcd")
    assert on(CONTROL, f"grep -c limitranges {AUDIT_LOG}") not in ("", "0")
    assert "kubeproxy_" in on(CONTROL, "curl -s http://10.213.7.21:10249/metrics")
    assert NAME in served_names(FIRST)
    assert pull(project, "upstream.example.test") == "Completed"
    assert on(WORKER, "pidof kubelet") == kubelet


def test_a_flag_that_kills_the_api_server_stops_at_the_first_node(site, project):
    kubelet, patches = on(WORKER, "pidof kubelet"), project.config["cluster"]["kubeadm"]["patches"]
    fatal = {"kind": "ClusterConfiguration", "apiServer": {"extraArgs": {"oidc-clinet-id": "lab"}}}
    project.set("cluster.kubeadm.patches", [*patches, fatal, {"kind": "KubeletConfiguration", "podsPerCore": 9}])
    failed = project.up("--skip-preview", check=False)
    project.set("cluster.kubeadm.patches", patches)
    assert failed.returncode
    assert "unknown flag: --oidc-clinet-id" in failed.stdout
    assert "The node runs its earlier settings again" in failed.stdout
    assert "clinet" not in flags(CONTROL) + config_map(project, "kubeadm-config")
    assert on(WORKER, "pidof kubelet") == kubelet
    wait_for(lambda: logs_in(site, project, FIRST), "a login by OIDC")


def test_the_revert_returns_the_node_to_service_and_the_endpoint_moves_to_the_name(project):
    project.set("cluster.endpoint", f"https://{NAME}:6443")
    up(project)
    assert max_pods(project) == {CONTROL: 50, WORKER: 60}
    assert NAME in on(WORKER, "grep server: /etc/kubernetes/kubelet.conf")
    assert NAME in on(CONTROL, "grep server: /etc/kubernetes/admin.conf")
    assert NAME in on(WORKER, "grep server: /proc/$(pidof kube-proxy)/root/var/lib/kube-proxy/kubeconfig.conf")
    assert f"{NAME}:6443" in config_map(project, "kubeadm-config")
    assert f"{NAME}:6443" in config_map(project, "cluster-info", "kube-public")
    project.assert_no_changes()


def test_the_settings_outlive_a_return_to_an_earlier_patch_release(site, project):
    project.set("cluster.kubernetesVersion", "1.34.0")
    (project.folder / "audit.yaml").write_text(policy("resourcequotas"))
    up(project)
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in cluster.nodes(project).values()} == {"v1.34.0"}
    assert '"v1.34.0"' in project.kubectl("get", "--raw", "/version")
    assert max_pods(project) == {CONTROL: 50, WORKER: 60}
    assert "--quota-backend-bytes=4000000000" in flags(CONTROL, "etcd")
    assert "0.0.0.0:10249" in config_map(project, "kube-proxy")
    assert on(CONTROL, f"grep -c resourcequotas {AUDIT_LOG}") not in ("", "0")
    wait_for(lambda: logs_in(site, project, FIRST), "a login by OIDC")


def test_control_planes_that_join_later_get_it_all(site, project):
    project.set("pools.control.count", 3)
    up(project)
    assert NAME in on("dev-control-3", "grep server: /etc/kubernetes/admin.conf")
    assert NAME in served_names("10.213.7.13")
    assert max_pods(project)["dev-control-3"] == 50
    wait_for(lambda: logs_in(site, project, "10.213.7.13"), "a login by OIDC")


def test_all_of_it_is_undone_but_on_held_nodes(project):
    for key in ("kubeadm", "proxy", "trustedCAs", "registryCredentials"):
        project.unset(f"cluster.{key}")
    project.unset("pools.work.kubeadm")
    project.set("rollout.hold", held := ["dev-control-2", "dev-control-3"])
    up(project)
    assert max_pods(project) == {CONTROL: 110, WORKER: 110} | dict.fromkeys(held, 50)
    assert "0.0.0.0:10249" not in config_map(project, "kube-proxy")
    assert "oidc" not in config_map(project, "kubeadm-config")
    for node in (CONTROL, WORKER):
        passwords = f"grep -rlsF -e '{company.PROXY_PASSWORD}' -e '$ecret' /etc /var/lib/kubewright"
        assert on(node, f"ls {POLICY}; {passwords}") == ""
        assert on(node, "grep -li _proxy= /proc/$(pidof containerd)/environ /proc/$(pidof kubelet)/environ") == ""
    for program, ours, theirs in (("kube-apiserver", "--secure-port", "oidc"), ("etcd", "--data-dir", "quota-backend")):
        assert ours in flags(CONTROL, program)
        assert theirs not in flags(CONTROL, program)
    assert "lookup registry.example.test" in pull(project, REGISTRY)
    project.assert_no_changes()
