# A first run that stopped while nodes joined, on the host's own bridge.
config:
  cluster: {name: lab, distribution: kubeadm, kubernetesVersion: 1.34.3, image: {path: idle.qcow2, preinstalled: true}}
  libvirt: {hosts: {local: "qemu+unix:///system?socket=/run/stored-libvirt-sock"}}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, bridge: vmbr0, cni: bridge, domain: example.org}
  pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 2Gi, disk: 20Gi, firstAddress: 192.0.2.11}
    work:
      role: worker
      count: 1
      cpu: 1
      memory: 1Gi
      disk: 20Gi
      firstAddress: 192.0.2.21
      disks: {data: {size: 2Gi, mount: /srv/data}, blank: {size: 1Gi}}
      nics: [{bridge: vmbr1, mtu: 1400, firstAddress: 198.51.100.21/24}]
runs:
  - stopsAt: join
