# Cilium at its default version, on a NAT network, with a held worker.
config:
  cluster: {name: lab, distribution: talos, kubernetesVersion: 1.34.3, talos: {version: 1.12.6}, image: {path: idle.qcow2}}
  libvirt: {hosts: {local: "qemu+unix:///system?socket=/run/stored-libvirt-sock"}}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
  pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 2Gi, disk: 20Gi, firstAddress: 192.0.2.11}
    work:
      role: worker
      count: 1
      cpu: 1
      memory: 1Gi
      disk: 20Gi
      firstAddress: 192.0.2.21
      disks: {data: {size: 2Gi, mount: /var/mnt/data}}
      nics: [{bridge: vmbr1, firstAddress: 198.51.100.21/24}]
  addons:
    cilium: {repo: "http://127.0.0.1:8879", hubble: false}
runs:
  - {}
  - edits: {rollout.hold: [lab-work-1], pools.work.disks.more: {size: 1Gi}}
