# kubeadm and Cilium on Proxmox, from a stock cloud image. Edit the endpoint, hosts, storage and addresses.
config:
  kubewright:cluster:
    distribution: kubeadm
    kubernetesVersion: 1.34.3
    image: # add the sha256 of the build that you pick
      url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
    cloudInit: {timezone: Etc/UTC}
  kubewright:proxmox:
    endpoint: https://pve1.example.org:8006
    hosts: [pve1, pve2, pve3]
    datastore: local-zfs
  kubewright:network:
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vip: 192.0.2.10
    loadBalancers: [192.0.2.200-192.0.2.220]
  kubewright:profiles:
    small: {cpu: 2, memory: 4Gi, disk: 40Gi}
  kubewright:pools:
    control: {role: control-plane, count: 3, profile: small, firstAddress: 192.0.2.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 192.0.2.21}
