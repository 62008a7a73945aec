# Three Talos nodes with names of their own, one on each Proxmox host. All are control planes, and all run your pods.
# Edit the endpoint, hosts, storage and addresses.
config:
  kubewright:cluster:
    distribution: talos
    kubernetesVersion: 1.34.3
    talos:
      version: 1.12.11
      extensions: [qemu-guest-agent]
      patches: ["@homelab/talos.yaml"]
  kubewright:proxmox:
    # Any of them will do, so a host may be off. For Proxmox's own CA, add `caFile: pve-root-ca.pem`.
    endpoint: ["https://pve1.example.org:8006", "https://pve2.example.org:8006", "https://pve3.example.org:8006"]
    hosts: [pve1, pve2, pve3]
    datastore: local-lvm
  kubewright:network:
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vip: 192.0.2.30
    reserved: [192.0.2.100-192.0.2.199] # the router's DHCP range
    loadBalancers: [192.0.2.200-192.0.2.220]
  kubewright:pools:
    home:
      role: control-plane
      cpu: 4
      memory: 8Gi
      disk: 60Gi
      nodes: # each gets a host of its own; `host: pve1` would pin one, also during that host's maintenance
        alder: {address: 192.0.2.31, vmId: 131}
        birch: {address: 192.0.2.32, vmId: 132}
        cedar: {address: 192.0.2.33, vmId: 133, memory: 12Gi}
  kubewright:addons:
    cilium: {valuesFiles: [homelab/cilium.yaml]}
    metricsServer: {}
