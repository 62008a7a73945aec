# kubeadm, Cilium and Volcano on this machine's libvirt, in a NAT network of the cluster's own.
config:
  kubewright:cluster:
    distribution: kubeadm
    kubernetesVersion: 1.34.3
    image: # add the sha256 of the build that you pick
      url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
  kubewright:libvirt:
    hosts: {local: "qemu:///system"}
  kubewright:network: {subnet: 10.213.9.0/24, gateway: 10.213.9.1}
  kubewright:pools:
    head: {role: control-plane, count: 1, cpu: 2, memory: 4Gi, disk: 20Gi, firstAddress: 10.213.9.11}
    compute: {role: worker, count: 2, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 10.213.9.21}
  kubewright:addons:
    volcano: {}
