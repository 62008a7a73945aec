# Talos on Proxmox, with Cilium and the Proxmox CSI driver. docs/proxmox.md has the steps:
# edit the endpoint, hosts, storages and addresses, then
#   pulumi config set --secret -s lab kubewright:proxmoxToken    # USER@REALM!NAME=SECRET
#   pulumi up -s lab
config:
  kubewright:cluster:
    name: lab # nodes are named lab-control-1 and so on
    distribution: talos
    kubernetesVersion: 1.34.3 # raise it to upgrade, one minor version at a time
    talos: {version: 1.12.11, extensions: [iscsi-tools]}
  kubewright:proxmox:
    # Its certificate is verified. For Proxmox's own CA, add `caFile: pve-root-ca.pem`.
    endpoint: https://pve1.example.org:8006
    hosts: [pve1, pve2, pve3] # each pool is spread over these
    datastore: local-zfs # for disks. Images go to `local`, which must allow Import content
  kubewright:network: # on the bridge vmbr0; keep all of these out of any DHCP range
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vip: 192.0.2.10 # the Kubernetes API, on whichever control plane is up
    pods: [10.244.0.0/16] # these two cannot be changed later
    services: [10.96.0.0/16]
    loadBalancers: [192.0.2.200-192.0.2.220] # for Services of type LoadBalancer
  kubewright:profiles:
    small: {cpu: 2, memory: 4Gi, disk: 40Gi}
  kubewright:pools: # node n has firstAddress + n - 1, so leave room to grow
    control: {role: control-plane, count: 3, profile: small, firstAddress: 192.0.2.11}
    work: {role: worker, count: 2, profile: small, firstAddress: 192.0.2.21, memory: 8Gi}
  kubewright:addons:
    csi: # each class names a Proxmox storage
      storageClasses: {fast: {storage: local-zfs, default: true}, shared: {storage: ceph}}
