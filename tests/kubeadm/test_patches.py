"""`kubeadm.patches` and `kubeadm.files`, from the stack file to kubeadm's own verdict."""

import re
import subprocess

import pytest
import yaml

from kubewright.components.machine_config.kubeadm_unattended import unattended, unattended_cloud_config
from kubewright.model import files, rules
from kubewright.model.changes import changes
from kubewright.model.errors import ConfigError
from kubewright.model.kubeadm_patches.fields import FIELDS
from kubewright.model.kubeadm_patches.merging import CLUSTER, KUBELET, PROXY
from kubewright.model.plan import Plan
from kubewright.operations.distributions.kubeadm import Kubeadm, documents, kubelet, validation
from kubewright.operations.distributions.kubeadm.machine_config import source
from kubewright.tools import node_image
from kubewright.tools.project_files import OnDisk
from tests.kubeadm import jobs

POLICY = "/etc/kubernetes/audit.yaml"
PODS = {"kind": KUBELET, "maxPods": 200}


def api(**flags):
    return {"kind": CLUSTER, "apiServer": {"extraArgs": {name.replace("_", "-"): it for name, it in flags.items()}}}


def plan(*patches, given=None, work=(), **more):
    own = {"kubeadm": {"patches": list(patches), "files": given or {}}}
    return jobs.plan(cluster=own, work={"kubeadm": {"patches": list(work)}}, **more)


def rendered(plan, node):
    text = Kubeadm(jobs.job(plan, jobs.identity())).show(node, secrets=False)
    return {each.get("kind", next(iter(each))): each for each in yaml.safe_load_all(text)}


def refusal(*patches, **more):
    with pytest.raises(ConfigError) as error:
        plan(*patches, **more)
    assert len(error.value.problems) == 1, error.value
    return error.value.problems[0]


def test_flags_add_to_ours_and_the_last_of_a_name_wins():
    made = plan(api(oidc_client_id="old", profiling=False), api(oidc_client_id="new", v=2))
    flags = rendered(made, made.nodes[0])[CLUSTER]["apiServer"]["extraArgs"]
    assert [(each["name"], each["value"]) for each in flags][2:] == [
        ("profiling", "false"),
        ("oidc-client-id", "new"),
        ("v", "2"),
    ]
    assert flags[0]["name"] == "encryption-provider-config"


def test_a_null_takes_back_an_earlier_patch_and_nothing_of_ours():
    made, plain = plan(api(v=2), {"kind": CLUSTER, "apiServer": None, "etcd": None}), jobs.plan()
    assert source(made, made.nodes[0]) == source(plain, plain.nodes[0])


def test_a_pools_kubelet_is_the_clusters_under_its_own():
    flags = {"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": {"cloud-provider": "external"}}}
    made = plan(PODS | {"podPidsLimit": 99}, api(v=2), work=[PODS | {"maxPods": 30}, flags])
    control, worker = (rendered(made, node)[KUBELET] for node in (made.nodes[0], made.nodes[-1]))
    assert (control["maxPods"], worker["maxPods"], worker["podPidsLimit"]) == (200, 30, 99)
    assert kubelet.flags(source(made, made.nodes[-1])).endswith(" --cloud-provider=external")
    assert CLUSTER not in rendered(made, made.nodes[-1])


def test_kubeadm_mounts_a_file_that_a_flag_names(tmp_path):
    made = plan(api(audit_policy_file=POLICY), given={POLICY: "rules: []\n"})
    assert rendered(made, made.nodes[0])["files"] == {"files": {POLICY: "rules: []\n"}}
    (config := tmp_path / "config.yaml").write_text(documents.init(source(made, made.nodes[0]), ""))
    command = [node_image.binary("kubeadm"), "init", "phase", "control-plane", "apiserver", "--dry-run"]
    subprocess.run([*command, "--config", config], env={"KUBEADM_INIT_DRYRUN_DIR": str(tmp_path)}, check=True)
    pod = yaml.safe_load(next(tmp_path.rglob("kube-apiserver.yaml")).read_text())["spec"]
    assert {"path": POLICY, "type": "File"} in [volume["hostPath"] for volume in pod["volumes"]]
    assert f"--audit-policy-file={POLICY}" in pod["containers"][0]["command"]


def test_a_machine_that_no_step_reaches_gets_them_by_cloud_init():
    made, identity = plan(PODS, api(v=2), given={POLICY: "rules: []"}, vms=True), jobs.identity()
    config = unattended(source(made, made.nodes[0]), made, made.nodes[0], identity)
    kinds = {each["kind"]: each for each in yaml.safe_load_all(config)}
    assert kinds[KUBELET]["maxPods"] == 200
    assert {"name": "v", "value": "2"} in kinds[CLUSTER]["apiServer"]["extraArgs"]
    written = yaml.safe_load(unattended_cloud_config(config, made, made.nodes[0], identity))["write_files"]
    assert {"path": POLICY, "content": "rules: []", "permissions": "0600"} in written


def test_a_file_in_the_users_own_volume_gets_no_second_one():
    volume = {"name": "mine", "hostPath": "/etc/kubernetes", "mountPath": "/etc/kubernetes/"}
    patch = {"kind": CLUSTER, "apiServer": {"extraVolumes": [volume]}}
    made = plan(api(audit_policy_file=POLICY), patch, given={POLICY: ""})
    assert rendered(made, made.nodes[0])[CLUSTER]["apiServer"]["extraVolumes"] == [volume]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ({"maxPods": 3}, "kind is missing"),
        ({"kind": "KubeletConfig"}, "did you mean KubeletConfiguration?"),
        (PODS | {"apiVersion": "v1"}, "apiVersion is not kubelet.config.k8s.io/v1beta1"),
        ({"kind": KUBELET, "maxPod": 3}, "did you mean maxPods?"),
        ({"kind": KUBELET, "registerWithTaints": []}, "use taints"),
        ({"kind": KUBELET, "authentication": {"x509": None}}, "the stack's identity"),
        ({"kind": CLUSTER, "apiServer": {"certSANs": ["a"]}}, "use cluster.apiNames"),
        ({"kind": CLUSTER, "apiServer": {"extraArg": []}}, "did you mean extraArgs?"),
        ({"kind": CLUSTER, "apiServer": "on"}, "apiServer is not a mapping"),
        ({"kind": CLUSTER, "apiServer": {"extraArgs": ["--v=2"]}}, "each have name, value"),
        ({"kind": CLUSTER, "apiServer": {"extraVolumes": [{"name": "a", "hostPath": "/a"}]}}, "its mountPath"),
        ({"kind": CLUSTER, "networking": {"podSubnet": "10.0.0.0/8"}}, "use network.pods"),
        ({"kind": CLUSTER, "etcd": {"local": {"extraArgs": {"data-dir": "/a"}}}}, "a data disk"),
        ({"kind": CLUSTER, "dns": {"imageRepository": "a"}}, "cluster.registryMirrors"),
        ({"kind": CLUSTER, "apiServer": {"extraArgs": {"secure_port": 1}}}, "is not a flag's name"),
        (api(service_cluster_ip_range="10.0.0.0/8"), "use network.services"),
        (api(anonymous_auth=False), "the health checks"),
        (api(authorization_mode="AlwaysAllow"), "keep Node and RBAC"),
        (api(v=1.5), "in quotes"),
        ({"kind": "InitConfiguration", "skipPhases": ["addon"]}, "only nodeRegistration.kubeletExtraArgs"),
        ({"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": {"node-ip": "a"}}}, "address"),
        ({"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": {"v": "2 --node-ip=a"}}}, "a space"),
        ({"kind": PROXY, "clusterCIDR": "10.0.0.0/8"}, "use network.pods"),
        ("maxPods", "is not a patch"),
    ],
)
def test_a_mistake_gets_one_message_with_its_fix(patch, words):
    said = refusal(PODS, patch)
    assert said.startswith("cluster.kubeadm.patches[1]: ")
    assert words in said


def test_an_owned_flag_may_have_a_harmless_value():
    scheduler = {"kind": CLUSTER, "scheduler": {"extraArgs": {"bind-address": "0.0.0.0"}}}
    assert len(plan(api(authorization_mode="Node,RBAC,Webhook"), scheduler).nodes[0].kubeadm.patches) == 2


def test_every_flag_and_field_that_we_set_is_owned():
    plain = jobs.plan(network=jobs.IPV6_FIRST, vms=True)
    given = source(plain, plain.nodes[0])
    ours, patches = documents.one(given, CLUSTER), []
    for key, value in ours.items():
        flags = (value.get("local") or value).get("extraArgs", []) if isinstance(value, dict) else []
        inner = [{"extraArgs": [flag]} for flag in flags if not flag["name"].startswith("shutdown-")]
        values = [{"local": each} if key == "etcd" else each for each in inner] or [value]
        patches += [{"kind": CLUSTER, key: each} for each in values if key not in ("kind", "apiVersion")]
    patches += [
        {"kind": "InitConfiguration", "nodeRegistration": {"kubeletExtraArgs": {flag: "a"}}}
        for flag in given["kubelet flags"]
    ]
    with pytest.raises(ConfigError) as error:
        plan(*patches)
    refused = {int(number) for number in re.findall(r"patches\[(\d+)\]: .* is Kubewright's", str(error.value))}
    assert refused == set(range(len(patches)))


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("audit.yaml", "is not a file's path"),
        ("/etc/a/../kubernetes/admin.conf", "is not a file's path"),
        ("/etc/a b", "is not a file's path"),
        ("/etc/kubernetes/pki/ca.key", "the stack's identity"),
        ("/etc/kubernetes/manifests/kube-apiserver.yaml", "use patches"),
        ("/var/lib/kubewright/kubelet/config.d/99.conf", "another path"),
    ],
)
def test_a_file_cannot_take_the_place_of_ours(path, words):
    assert words in refusal(given={path: "a"})


def test_a_patch_that_would_reach_nothing_is_refused():
    assert refusal(work=[api(v=2)]).startswith("pools.work.kubeadm.patches[0]: ClusterConfiguration reaches no control")
    made = plan({"kind": PROXY, "mode": "nftables"}, network={"cni": "cilium"}, vms=True)
    assert "since Cilium replaces kube-proxy" in rules.mistakes(made)[0]


def test_a_mistake_in_a_file_names_its_line(tmp_path):
    text = "# ours\nkind: KubeletConfiguration\n---\nkind: ClusterConfiguration\napiServer:\n  extraArgs:\n"
    (tmp_path / "p.yaml").write_text(f"{text}  - {{name: v, value: '2'}}\n  - name: secure-port\n    value: '1'\n")
    with files.reading(OnDisk(tmp_path)):
        assert refusal("@p.yaml").startswith("cluster.kubeadm.patches[0]: p.yaml, line 8: apiServer.extraArgs.secure-")


def test_kubeadm_finds_the_rest_and_the_line_outlives_the_state(tmp_path):
    (tmp_path / "p.yaml").write_text("kind: KubeletConfiguration\nlogging:\n  verbosity: 2\n  formt: json\n")
    with files.reading(OnDisk(tmp_path)):
        made = Plan.model_validate_json(plan(PODS, work=["@p.yaml", PODS]).model_dump_json())
    (finding,) = Kubeadm(jobs.job(made, jobs.identity())).findings()
    assert finding.problem == (
        "pools.work.kubeadm.patches[0]: p.yaml, line 4: kubeadm refuses it "
        '(strict decoding error: unknown field "logging.formt")'
    )


def test_the_known_fields_are_kubeadms():
    """A null is of every type, but for a duration."""
    duration = r"(?!eviction\w+Grace).*(Period|Frequency|GCAge|Timeout|CriticalPods)"
    fields = {kind: {it: "1s" if re.fullmatch(duration, it) else None for it in FIELDS[kind]} for kind in FIELDS}
    first, second, *others = yaml.safe_load_all(documents.trial(jobs.plan(), []))
    text = yaml.safe_dump_all([first, second, *(fields[each["kind"]] | each for each in others)])
    assert validation.from_node_image(jobs.VERSION)([text]) == [""]


@pytest.mark.parametrize(
    ("edit", "control", "worker"),
    [
        ({"patches": [api(v=3)]}, "restart", None),
        ({"patches": [api(v=2), PODS]}, "restart", "restart"),
        ({"patches": [api(v=2), {"kind": PROXY, "mode": "nftables"}]}, "update", None),
        ({"given": {POLICY: "new"}}, "restart", "update"),
        ({"patches": [], "given": {}}, "restart", "update"),
        ({"patches": [api(v=1), api(v=2)]}, None, None),
    ],
)
def test_only_the_nodes_that_use_an_edit_are_drained(edit, control, worker):
    before = {"patches": [api(v=2)], "given": {POLICY: "old"}}
    old, new = (plan(*each["patches"], given=each["given"]) for each in (before, before | edit))
    actions = {change.node: change.action for change in changes(old, new)}
    assert (actions.get("test-control-2"), actions.get("test-work-1")) == (control, worker)


def test_moving_a_patch_into_a_file_changes_nothing(tmp_path):
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(PODS))
    with files.reading(OnDisk(tmp_path)):
        assert plan("@p.yaml") == plan(PODS)


def test_the_kubelets_zone_follows_its_node():
    def given(zone):
        made = jobs.plan(work={"labels": {"a": zone, "topology.kubernetes.io/zone": zone[0]}})
        return source(made, made.nodes[-1])

    written = f'NODE_ARGS="{kubelet.flags(given("a1"))}"'
    assert kubelet.relabel(given("a2"), written) == ""
    assert f'NODE_ARGS="{kubelet.flags(given("b1"))}"' in kubelet.relabel(given("b1"), written)
