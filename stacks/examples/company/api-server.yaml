kind: ClusterConfiguration
apiServer:
  extraArgs:
    - {name: oidc-issuer-url, value: "https://login.example.org/realms/staff"}
    - {name: oidc-client-id, value: kubernetes}
    - {name: oidc-ca-file, value: /etc/kubernetes/oidc-ca.pem}
    - {name: oidc-username-claim, value: email}
    - {name: oidc-groups-claim, value: groups}
    - {name: oidc-groups-prefix, value: "oidc:"}
    - {name: audit-policy-file, value: /etc/kubernetes/audit-policy.yaml}
    - {name: audit-log-path, value: /var/log/kubernetes/audit.log}
    - {name: audit-log-maxsize, value: "100"}
    - {name: audit-log-maxbackup, value: "10"}
  extraVolumes:
    - {name: audit-log, hostPath: /var/log/kubernetes, mountPath: /var/log/kubernetes, pathType: DirectoryOrCreate}
