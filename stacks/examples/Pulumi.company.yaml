# kubeadm on Proxmox behind a firewall: a proxy, the company's authority and registry, OIDC logins and an audit log.
# Replace company/ca.pem, and edit the names and addresses. If the registry wants a login:
#   pulumi config set --path 'kubewright:cluster.registryCredentials["registry.example.org"].username' robot
#   pulumi config set --secret --path 'kubewright:cluster.registryCredentials["registry.example.org"].password'
config:
  kubewright:cluster:
    distribution: kubeadm
    kubernetesVersion: 1.34.3
    endpoint: https://k8s.example.org:6443 # point this name at the VIP
    image: # the Proxmox hosts download it; add the sha256 of the build that you pick
      url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
    ntp: [ntp.example.org]
    proxy: {url: "http://proxy.example.org:3128", exclude: [.example.org]} # with a login in it, set the URL as a secret
    trustedCAs: ["@company/ca.pem"]
    registryMirrors:
      docker.io: [https://registry.example.org/v2/docker-hub]
      quay.io: [https://registry.example.org/v2/quay]
      registry.k8s.io: [https://registry.example.org/v2/k8s]
  kubewright:proxmox:
    endpoint: ["https://pve1.example.org:8006", "https://pve2.example.org:8006"]
    caFile: company/ca.pem
    hosts: [pve1, pve2, pve3]
    datastore: ceph
    vm: {pool: kubernetes}
  kubewright:network:
    subnet: 192.0.2.0/24
    gateway: 192.0.2.1
    vlan: 40
    dns: [198.51.100.53, 198.51.100.54]
    domain: example.org
    vip: 192.0.2.10
    reserved: [192.0.2.2-192.0.2.9] # the network team's
    loadBalancers: [192.0.2.200-192.0.2.220]
  kubewright:pools:
    control:
      role: control-plane
      count: 3
      firstAddress: 192.0.2.11
      cpu: 4
      memory: 8Gi
      disk: 60Gi
      kubeadm:
        patches: ["@company/api-server.yaml"]
        files:
          /etc/kubernetes/audit-policy.yaml: "@company/audit-policy.yaml"
          /etc/kubernetes/oidc-ca.pem: "@company/ca.pem"
    work:
      role: worker
      count: 3
      firstAddress: 192.0.2.21
      cpu: 8
      memory: 16Gi
      disk: 100Gi
      kubeadm:
        patches: [{kind: KubeletConfiguration, systemReserved: {cpu: 500m, memory: 1Gi}}]
  kubewright:addons:
    metricsServer: {}
    manifests:
      access: {files: [company/access.yaml]}
