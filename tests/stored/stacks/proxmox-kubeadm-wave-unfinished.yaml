# A rebuild that stopped before the new machine had joined.
config:
  cluster:
    name: lab
    distribution: kubeadm
    kubernetesVersion: 1.34.3
    image: {url: "https://images.example.org/cloud.img"}
  proxmox: {hosts: [pve1, pve2], datastore: local-zfs}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.10, cni: bridge}
  pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.11}
    work: {role: worker, count: 1, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.21}
runs:
  - {}
  - edits: {pools.work.generation: 2}
    stopsAt: rejoin
