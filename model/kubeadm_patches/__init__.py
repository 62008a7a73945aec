"""The user's patches for kubeadm's, the kubelet's and kube-proxy's configuration."""
