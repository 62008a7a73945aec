workers: 1
command: [get, nodes] # the experiment: arguments of kubectl

# A stack file's sections. With no subnet, each cluster gets a free one, and its pools get addresses in it.
stack:
  cluster: {distribution: kubeadm, kubernetesVersion: 1.34.3}
  docker: {}
  network: {cni: bridge}
  profiles:
    small: {cpu: 2, memory: 2Gi, disk: 20Gi}
  pools:
    control: {role: control-plane, count: 1, profile: small}
    work: {role: worker, count: "${workers}", profile: small}
