# A scale-out and an upgrade that stopped in the rollout, with a held worker.
config:
  cluster:
    name: lab
    distribution: kubeadm
    kubernetesVersion: 1.33.4
    image: {url: "https://images.example.org/cloud.img"}
    sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaqN5WRiRMruDv7CkwO1fmpEaPvMGlgDrgBBHBlU0lB user@example.org"]
    cloudInit: {timezone: UTC}
  proxmox: {hosts: [pve1, pve2], datastore: local-zfs, vm: {bios: ovmf}}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.10, subnet6: "2001:db8:1::/64", vlan: 30, cni: bridge}
  pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.11}
    work:
      role: worker
      count: 1
      cpu: 2
      memory: 4Gi
      disk: 40Gi
      firstAddress: 192.0.2.21
      disks: {data: {size: 20Gi, mount: /srv/data}}
      nics: [{bridge: vmbr1}]
runs:
  - {}
  - edits: {cluster.kubernetesVersion: 1.34.3, pools.work.count: 2, rollout.hold: [lab-work-1]}
    stopsAt: rollout
