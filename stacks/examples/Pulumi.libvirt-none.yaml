# Bare VMs on this machine's libvirt, for Kubespray, RKE2 or anything else.
config:
  kubewright:cluster:
    distribution: none
    image: # add the sha256 of the build that you pick
      url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
  kubewright:libvirt:
    hosts: {local: "qemu:///system"}
  kubewright:network: {subnet: 10.213.11.0/24, gateway: 10.213.11.1}
  kubewright:profiles:
    small: {cpu: 2, memory: 2Gi, disk: 20Gi}
  kubewright:pools:
    control: {role: control-plane, count: 1, profile: small, firstAddress: 10.213.11.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 10.213.11.21}
