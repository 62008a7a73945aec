# Slurm in containers: a controller, and a partition of two nodes. It needs no edit.
config:
  kubewright:cluster:
    distribution: slurm
    slurm:
      users:
        researcher: {uid: 2001}
      shared: /shared
  kubewright:docker: {}
  kubewright:network: {subnet: 10.213.12.0/24, gateway: 10.213.12.1}
  kubewright:profiles:
    small: {cpu: 1, memory: 1Gi, disk: 10Gi}
  kubewright:pools:
    head: {role: control-plane, count: 1, profile: small, firstAddress: 10.213.12.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 10.213.12.21}
