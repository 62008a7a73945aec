"""The objects that a control plane creates where they are missing, and never updates."""

RBAC = "rbac.authorization.k8s.io"
COREDNS = {"12": "v1.13.2", "13": "v1.14.2", "14": "v1.14.6", "15": "v1.14.6"}


def _object(api, kind, name, namespace="kube-system", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def _workload(kind, name, image, **spec):
    pod = {"metadata": {"labels": {"k8s-app": name}}, "spec": {"containers": [{"name": name, "image": image}]}}
    return _object(
        "apps/v1", kind, name, spec={"selector": {"matchLabels": {"k8s-app": name}}, "template": pod, **spec}
    )


def render(config, talos_version):
    cluster = config.cluster
    public, secret = cluster["token"].split(".")
    token = {"token-id": public, "token-secret": secret, "usage-bootstrap-authentication": "true"}
    # Real kubelets trade the token for a certificate. Here it serves them throughout.
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": "system:bootstrappers"}],
    }
    default = f"registry.k8s.io/coredns/coredns:{COREDNS[talos_version.split('.')[1]]}"
    coredns = cluster.get("coreDNS", {}).get("image") or default
    manifests = {
        "00-kubelet-bootstrapping-token": [
            _object("v1", "Secret", f"bootstrap-token-{public}", type="bootstrap.kubernetes.io/token", stringData=token)
        ],
        "01-csr-node-bootstrap": [_object(f"{RBAC}/v1", "ClusterRoleBinding", "system-bootstrap", None, **binding)],
        "11-core-dns": [
            _object("v1", "ConfigMap", "coredns", data={"Corefile": f"# for {coredns}"}),
            _workload("Deployment", "coredns", coredns, replicas=2),
        ],
    }
    if cluster["network"].get("cni", {}).get("name", "flannel") == "flannel":
        manifests["05-flannel"] = [_workload("DaemonSet", "kube-flannel", "ghcr.io/siderolabs/flannel:v0.27.4")]
    if not cluster["proxy"].get("disabled"):
        manifests["10-kube-proxy"] = [_workload("DaemonSet", "kube-proxy", cluster["proxy"]["image"])]
    return manifests


def create(kube, manifests):
    for each in (each for name in sorted(manifests) for each in manifests[name]):
        root = "/api/v1" if each["apiVersion"] == "v1" else f"/apis/{each['apiVersion']}"
        namespace = "/namespaces/kube-system" if "namespace" in each["metadata"] else ""
        kube("POST", f"{root}{namespace}/{each['kind'].lower()}s", each, tolerate=[409])
