defaultSettings:
  defaultDataPath: /var/mnt/longhorn
  createDefaultDiskLabeledNodes: true # replicas go only to the pool with that label
  # GPU nodes hold no replica, but need Longhorn's pods to mount a volume.
  taintToleration: nvidia.com/gpu=present:NoSchedule
longhornManager:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
