#!/bin/bash
# The baseline: 3 control planes and 2 workers as a competent person would script them, with no safety checks.
# Usage: by_hand.sh parallel|serial DOCKER_RUN_ARGUMENTS...
set -eu
mode=$1
shift
run=("$@") net=10.213.7 nodes=(11 12 13 21 22)

on() { docker exec -i "hand-$1" sh -ec "$2" >/dev/null; }
kube() { docker exec hand-11 kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
start() { if [ "$mode" = parallel ]; then "$@" & else "$@"; fi; }
finish() { for job in $(jobs -p); do wait "$job"; done; }

machine() {
    docker run -d --name "hand-$1" --hostname "hand-$1" --network hand --ip "$net.$1" "${run[@]}" >/dev/null
    until on "$1" 'ctr version' 2>/dev/null; do sleep 0.2; done
    on "$1" "$(
        cat <<EOF
echo 1 >/proc/sys/net/ipv4/ip_forward
for file in /proc/sys/net/bridge/bridge-nf-call-ip*; do [ ! -e \$file ] || echo 1 >\$file; done
cd /opt/kubewright/kubernetes/*/
ln -sf \$PWD/bin/* /usr/local/bin/
for archive in images/all/*.tar $([ "$1" -gt 20 ] || echo 'images/control-plane/*.tar'); do
    ctr -n k8s.io images import \$archive &
done
cat >/etc/systemd/system/kubelet.service <<'UNIT'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \$KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1
UNIT
cat >/etc/keepalived/keepalived.conf <<CONF
vrrp_instance api {
  interface eth0
  virtual_router_id 7
  priority $((250 - $1))
  advert_int 0.4
  virtual_ipaddress {
    $net.10/32
  }
}
CONF
mkdir -p /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "hand", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipMasq": true,
  "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24"}}]}' >/etc/cni/net.d/10-hand.conflist
for other in ${nodes[*]}; do [ \$other = $1 ] || ip route add 10.244.\$other.0/24 via $net.\$other; done
systemctl daemon-reload
[ $1 != 11 ] || systemctl start keepalived
wait
EOF
    )"
}

join() { on "$1" "kubeadm join $net.10:6443 --token $token --discovery-token-unsafe-skip-ca-verification ${2:-} $skip"; }
control_planes() {
    for node in 12 13; do join $node "--control-plane --certificate-key $key" && on $node 'systemctl start keepalived'; done
}

docker network create --subnet $net.0/24 hand >/dev/null
for node in "${nodes[@]}"; do start machine "$node"; done
finish

token=$(docker exec hand-11 kubeadm token generate) key=$(docker exec hand-11 kubeadm certs certificate-key)
skip=--ignore-preflight-errors=SystemVerification,NumCPU,Mem
driver=$([ "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs ] && echo systemd || echo cgroupfs)
on 11 "cat >/root/kubeadm.yaml; kubeadm init --config /root/kubeadm.yaml --upload-certs $skip" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
certificateKey: "$key"
localAPIEndpoint: {advertiseAddress: $net.11}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(docker exec hand-11 kubeadm version -o short)
controlPlaneEndpoint: $net.10:6443
encryptionAlgorithm: ECDSA-P256
etcd: {local: {imageTag: $(docker exec hand-11 sh -c 'cat /opt/kubewright/kubernetes/*/etcd-tag')}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: $driver
failSwapOn: false
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
EOF

start control_planes
for node in 21 22; do start join $node; done
finish
kube wait --for=condition=Ready --timeout=300s "${nodes[@]/#/node/hand-}"
for workload in deployment/coredns daemonset/kube-proxy; do kube -n kube-system rollout status --timeout=300s $workload; done
