# Cilium at a version that the file names, metrics-server at its default, a local chart, and a held worker.
config:
  cluster: {name: lab, distribution: kubeadm, kubernetesVersion: 1.34.3}
  docker: {}
  network: {subnet: 10.213.9.0/24, gateway: 10.213.9.1, vip: 10.213.9.10}
  pools:
    control: {role: control-plane, count: 1, cpu: 2, memory: 2Gi, disk: 20Gi, firstAddress: 10.213.9.11}
    work: {role: worker, count: 1, cpu: 1, memory: 1Gi, disk: 20Gi, firstAddress: 10.213.9.21}
  addons:
    cilium: {repo: "http://127.0.0.1:8879", version: 1.19.3, values: {hubble: {relay: {enabled: true}}}}
    metricsServer: {repo: "http://127.0.0.1:8879"}
    charts: {app: {chart: ./chart, values: {greeting: hi}}}
runs:
  - {}
  - edits: {rollout.hold: [lab-work-1], pools.work.memory: 2Gi}
