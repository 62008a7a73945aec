# Named nodes with patches of their own, named load-balancer pools, values files and manifests.
config:
  cluster:
    name: lab
    distribution: talos
    kubernetesVersion: 1.34.3
    talos: {version: 1.12.6, patches: [[{op: add, path: /machine/sysctls, value: {vm.nr_hugepages: "16"}}]]}
  proxmox: {hosts: [pve1, pve2], datastore: local-zfs}
  network:
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vip: 192.0.2.10
    loadBalancers:
      inside: {ranges: [192.0.2.200-192.0.2.220]}
      exposed: {ranges: [192.0.2.240/29], selector: {exposed: "true"}}
  profiles:
    small: {cpu: 2, memory: 4Gi, disk: 40Gi}
  pools:
    control: {role: control-plane, profile: small, nodes: {athos: {address: 192.0.2.31}}}
    work:
      role: worker
      profile: small
      nodes:
        porthos: {address: 192.0.2.47, talos: {patches: [{machine: {kubelet: {extraArgs: {max-pods: "200"}}}}]}}
  addons:
    cilium: {repo: "http://127.0.0.1:8879"}
    charts: {app: {chart: ./chart, valuesFiles: [chart/values.yaml]}}
    manifests:
      crds: {files: [gateway-crds.yaml], stage: network}
      notes: {namespace: default, inline: [{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {a: b}}]}
runs:
  - {}
