workers: 1
scheduler: kubernetes # or slurm
job: 'echo "task $TASK of $TASKS: $(seq 100 | sha256sum | cut -c 1-8)"' # the experiment: a script, on every worker
command: [get, nodes] # what else to record of Kubernetes: arguments of kubectl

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
