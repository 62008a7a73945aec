#!/bin/bash
# The baselines: what a competent person would script. Machines and workers go at once, and control planes in turn.
# Usage: by_hand.sh up|add|remove|rebuild DOCKER_RUN_ARGUMENTS...
set -eu
verb=$1
shift
run=("$@") net=10.213.7 nodes=(11 12 13 21 22) via=11
skip=--ignore-preflight-errors=SystemVerification,NumCPU,Mem

on() { docker exec -i "hand-$1" sh -ec "$2" >/dev/null; }
ask() { docker exec "hand-$via" "$@"; }
kube() { ask kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
finish() { for job in $(jobs -p); do wait "$job"; done; }
etcd() {
    local pki=/etc/kubernetes/pki/etcd
    kube -n kube-system exec "etcd-hand-$via" -- etcdctl --cacert $pki/ca.crt --cert $pki/peer.crt --key $pki/peer.key "$@"
}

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
[ $1 != 11 ] || [ $verb != up ] || systemctl start keepalived
wait
EOF
    )"
}

join() { on "$1" "kubeadm join $net.10:6443 --token $token --discovery-token-unsafe-skip-ca-verification ${2:-} $skip"; }
join_control_plane() { join "$1" "--control-plane --certificate-key $key" && on "$1" 'systemctl start keepalived'; }
await() {
    until kube get "${@/#/node/hand-}" 2>/dev/null; do sleep 0.2; done
    kube wait --for=condition=Ready --timeout=300s "${@/#/node/hand-}"
}
ready() {
    await "$@"
    for workload in deployment/coredns daemonset/kube-proxy; do kube -n kube-system rollout status --timeout=300s $workload; done
}

case $verb in
add)
    machine 23 &
    token=$(ask kubeadm token create)
    for node in "${nodes[@]}"; do on "$node" "ip route replace 10.244.23.0/24 via $net.23"; done
    finish
    join 23
    ready 23
    exit
    ;;
remove)
    kube delete node hand-23
    docker rm --force --volumes hand-23
    exit
    ;;
rebuild) # with a snapshot first, and for each node a health check, a drain and a wait until it works
    etcd snapshot save /var/lib/etcd/snapshot.db
    docker cp hand-11:/var/lib/etcd/snapshot.db - >/dev/null
    token=$(ask kubeadm token create)
    key=$(ask kubeadm init phase upload-certs --upload-certs | tail -n 1)
    for node in "${nodes[@]}"; do
        via=$([ "$node" = 11 ] && echo 12 || echo 11)
        until etcd endpoint health --cluster; do sleep 0.5; done
        kube wait --for=condition=Ready --timeout=300s node --all
        kube drain "hand-$node" --ignore-daemonsets --delete-emptydir-data
        if [ "$node" -lt 20 ]; then
            on "$node" 'systemctl stop keepalived'
            members=$(etcd member list)
            etcd --endpoints "$net.11:2379,$net.12:2379,$net.13:2379" move-leader "$(grep "hand-$via" <<<"$members" | cut -d , -f 1)"
            until etcd member remove "$(grep "hand-$node" <<<"$members" | cut -d , -f 1)"; do sleep 0.5; done
        fi
        docker rm --force --volumes "hand-$node"
        kube delete node "hand-$node"
        machine "$node"
        if [ "$node" -lt 20 ]; then join_control_plane "$node"; else join "$node"; fi
        await "$node"
    done
    ready "${nodes[@]}"
    exit
    ;;
esac

docker network create --subnet $net.0/24 hand >/dev/null
for node in "${nodes[@]}"; do machine "$node" & done
finish

token=$(ask kubeadm token generate) key=$(ask kubeadm certs certificate-key)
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

(for node in 12 13; do join_control_plane $node; done) &
for node in 21 22; do join $node & done
finish
ready "${nodes[@]}"
