# Talos on Proxmox, with two NVIDIA nodes and three that hold Longhorn's volumes.
# Make a PCI resource mapping named `gpu` first, and give the token Mapping.Use on it.
# Then edit the endpoint, hosts, storages and addresses.
config:
  kubewright:cluster:
    distribution: talos
    kubernetesVersion: 1.34.3
    talos:
      version: 1.12.11
      extensions: [iscsi-tools, util-linux-tools] # for Longhorn, on every node that may mount a volume
  kubewright:proxmox:
    endpoint: https://pve1.example.org:8006
    hosts: [pve1, pve2, pve3]
    datastore: local-zfs
  kubewright:network:
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vip: 192.0.2.10
    loadBalancers: [192.0.2.200-192.0.2.220]
  kubewright:pools:
    control: {role: control-plane, count: 3, firstAddress: 192.0.2.11, cpu: 2, memory: 4Gi, disk: 40Gi}
    store: # one on each host, so a volume's three replicas are too
      role: worker
      count: 3
      firstAddress: 192.0.2.21
      cpu: 4
      memory: 8Gi
      disk: 40Gi
      disks: {longhorn: {size: 500Gi, mount: /var/mnt/longhorn}}
      labels: {node.longhorn.io/create-default-disk: "true"}
    cuda:
      role: worker
      count: 2
      firstAddress: 192.0.2.41
      hosts: [pve1, pve2] # those that have a card
      cpu: 8
      memory: 32Gi
      disk: 200Gi # CUDA images are large
      vm: {cpuType: host, bios: ovmf}
      devices: [{mapping: gpu}]
      labels: {nvidia.com/gpu.present: "true"} # the device plugin runs where this is
      taints: ["nvidia.com/gpu=present:NoSchedule"]
      talos:
        extensions: [nvidia-open-gpu-kernel-modules-lts, nvidia-container-toolkit-lts] # Turing or newer
        patches: ["@gpu/nvidia.yaml"]
  kubewright:addons:
    manifests:
      nvidia-runtime: {files: [gpu/runtime-class.yaml]} # a pod asks for it with `runtimeClassName: nvidia`
    charts:
      nvidia-device-plugin:
        repo: https://nvidia.github.io/k8s-device-plugin
        version: 0.18.0
        privileged: true
        dependsOn: [nvidia-runtime]
        values: {runtimeClassName: nvidia}
      longhorn:
        repo: https://charts.longhorn.io
        version: 1.10.1
        namespace: longhorn-system
        privileged: true
        valuesFiles: [gpu/longhorn.yaml]
