# Two partitions, one of named nodes.
config:
  cluster: {name: lab, distribution: slurm, image: {url: "https://images.example.org/cloud.img"}}
  proxmox: {hosts: [pve1, pve2], datastore: local-zfs}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
  pools:
    head: {role: control-plane, count: 1, cpu: 2, memory: 2Gi, disk: 40Gi, firstAddress: 192.0.2.11}
    work: {role: worker, count: 2, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.21}
    large: {role: worker, cpu: 8, memory: 16Gi, disk: 40Gi, nodes: {athos: {address: 192.0.2.31}}}
runs:
  - {}
