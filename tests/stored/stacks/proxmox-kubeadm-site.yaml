# Named nodes, patches and a site's settings, after a run that emptied a host and rebuilt a pool in two waves.
config:
  cluster:
    name: lab
    distribution: kubeadm
    kubernetesVersion: 1.34.3
    image: {url: "https://images.example.org/cloud.img"}
    apiNames: [k8s.example.org]
    ntp: [192.0.2.1]
    proxy: {url: "http://192.0.2.3:3128", exclude: [.example.org]}
    kubeadm:
      patches:
        - {kind: ClusterConfiguration, apiServer: {extraArgs: [{name: oidc-client-id, value: lab}]}}
        - {kind: KubeletConfiguration, maxPods: 200}
      files: {/etc/kubernetes/values.yaml: "@chart/values.yaml"}
  proxmox: {hosts: [pve1, pve2, pve3], datastore: local-zfs, vm: {pool: k8s, disk: {cache: writeback}}}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.10, cni: bridge, reserved: [192.0.2.100-192.0.2.199]}
  profiles:
    small: {cpu: 2, memory: 4Gi, disk: 40Gi}
  pools:
    control:
      role: control-plane
      profile: small
      nodes:
        athos: {address: 192.0.2.31, vmId: 8101, host: pve1}
        porthos: {address: 192.0.2.47, memory: 6Gi}
        aramis: {address: 192.0.2.12, labels: {rack: b}}
    work: {role: worker, count: 2, profile: small, firstAddress: 192.0.2.21, vm: {cpuType: host}}
runs:
  - {}
  - edits: {proxmox.maintenance: [pve3], pools.work.generation: 2}
