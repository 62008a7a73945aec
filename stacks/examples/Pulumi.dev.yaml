# A cluster in containers on this machine. It needs no edit.
config:
  kubewright:cluster:
    distribution: kubeadm
    kubernetesVersion: 1.34.3
  kubewright:docker: {}
  kubewright:network:
    cni: bridge # needs no container registry
    subnet: 10.213.7.0/24
    gateway: 10.213.7.1
    vip: 10.213.7.10 # lets `control` grow to 3 later
  kubewright:profiles:
    small: {cpu: 2, memory: 2Gi, disk: 20Gi}
  kubewright:pools:
    control: {role: control-plane, count: 1, profile: small, firstAddress: 10.213.7.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 10.213.7.21}
