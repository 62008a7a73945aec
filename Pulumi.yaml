name: kubewright
description: A Kubernetes cluster from one stack file
runtime: python
