# Talos and Cilium on this machine's libvirt, in a NAT network of the cluster's own.
config:
  kubewright:cluster:
    distribution: talos
    kubernetesVersion: 1.34.3
    talos: {version: 1.12.11}
  kubewright:libvirt:
    hosts: {local: "qemu:///system"}
  kubewright:network: {subnet: 10.213.10.0/24, gateway: 10.213.10.1, vip: 10.213.10.10}
  kubewright:profiles:
    small: {cpu: 2, memory: 4Gi, disk: 20Gi}
  kubewright:pools:
    control: {role: control-plane, count: 1, profile: small, firstAddress: 10.213.10.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 10.213.10.21}
