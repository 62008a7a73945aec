# Three bare machines in containers, for trying Ansible or another installer. It needs no edit.
config:
  kubewright:cluster: {distribution: none}
  kubewright:docker: {}
  kubewright:network: {subnet: 10.213.8.0/24, gateway: 10.213.8.1}
  kubewright:profiles:
    small: {cpu: 1, memory: 1Gi, disk: 10Gi}
  kubewright:pools:
    control: {role: control-plane, count: 1, profile: small, firstAddress: 10.213.8.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 10.213.8.21}
