# Four pods that start together or not at all. Needs `addons.volcano`.
#   kubectl apply -f stacks/examples/volcano-gang-job.yaml
#   kubectl get vcjob,podgroups,pods
# Raise the CPU request until the four no longer fit: none of them starts, where plain Kubernetes would start some.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gang
spec:
  schedulerName: volcano
  queue: default                                            # or one of addons.volcano.queues
  minAvailable: 4
  plugins:
    env: []                                                 # VC_TASK_INDEX: each pod's rank
    svc: []                                                 # VC_WORKER_HOSTS: the names of its peers
  policies:
    - {event: PodEvicted, action: RestartJob}               # a drained node restarts the whole gang
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
              command: [sh, -c, 'echo "rank $VC_TASK_INDEX of $VC_WORKER_HOSTS"; sleep 30']
              resources:
                requests: {cpu: 250m, memory: 32Mi}
