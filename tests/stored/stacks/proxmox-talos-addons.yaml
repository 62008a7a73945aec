# Every add-on at its default version, and a worker that is held back from a rebuild and a restart.
config:
  cluster:
    name: lab
    distribution: talos
    kubernetesVersion: 1.34.3
    registryMirrors: {docker.io: ["https://mirror.example.org"]}
    talos:
      version: 1.12.6
      extensions: [qemu-guest-agent, iscsi-tools]
      patches: [{machine: {sysctls: {vm.nr_hugepages: "16"}}}]
  proxmox: {hosts: [pve1, pve2, pve3], datastore: local-zfs, vm: {tags: [team], startupOrder: 3}}
  network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.10, loadBalancers: [192.0.2.200-192.0.2.220]}
  pools:
    control: {role: control-plane, count: 3, cpu: 2, memory: 4Gi, disk: 40Gi, firstAddress: 192.0.2.11, firstVmId: 811}
    work:
      role: worker
      count: 2
      cpu: 2
      memory: 4Gi
      disk: 40Gi
      firstAddress: 192.0.2.21
      labels: {tier: storage}
      taints: ["storage=true:PreferNoSchedule"]
      disks: {longhorn: {size: 50Gi, mount: /var/mnt/longhorn}, blank: {size: 10Gi}}
      nics: [{bridge: vmbr1, vlan: 40, mtu: 9000, firstAddress: 198.51.100.21/24}]
  addons:
    cilium: {repo: "http://127.0.0.1:8879", gatewayApi: true, gatewayCrds: gateway-crds.yaml}
    csi: {repo: "http://127.0.0.1:8879", storageClasses: {fast: {storage: local-zfs, default: true}}}
    metricsServer: {repo: "http://127.0.0.1:8879"}
    volcano: {repo: "http://127.0.0.1:8879", queues: {team: {weight: 3, capability: {cpu: 8}}}}
    charts:
      app: {repo: "http://127.0.0.1:8879", version: 2.0.0, values: {greeting: null, size: 3}, dependsOn: [once]}
      once: {chart: ./chart, namespace: app, installOnly: true, privileged: true}
runs:
  - {}
  - edits:
      rollout.hold: [lab-work-2]
      pools.work.memory: 6Gi
      pools.work.nodes: {lab-work-2: {generation: 2}}
