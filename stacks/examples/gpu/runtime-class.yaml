apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: nvidia
handler: nvidia
scheduling: # added to each pod of this class
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
