machine:
  sysctls:
    fs.inotify.max_user_instances: "8192"
    fs.inotify.max_user_watches: "1048576"
  kubelet:
    extraConfig:
      maxPods: 150
      # Pods share these nodes with etcd and the API server.
      systemReserved:
        cpu: 500m
        memory: 1Gi
