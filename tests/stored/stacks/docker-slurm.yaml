# A finished run that rebuilt a worker, in a wave.
config:
  cluster: {name: lab, distribution: slurm, slurm: {users: {ann: {uid: 2001}}, settings: {MinJobAge: 600}}}
  docker: {}
  network: {subnet: 10.213.9.0/24, gateway: 10.213.9.1}
  pools:
    head: {role: control-plane, count: 1, cpu: 1, memory: 1Gi, disk: 20Gi, firstAddress: 10.213.9.11}
    work: {role: worker, count: 2, cpu: 1, memory: 1Gi, disk: 20Gi, firstAddress: 10.213.9.21, labels: {rack: b}}
runs:
  - {}
  - edits: {pools.work.nodes.lab-work-1.generation: 2}
