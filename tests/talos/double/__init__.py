"""A double of Talos 1.12 that the real talosctl talks to, with a real etcd and a real kube-apiserver behind it.

Each node is one process (`machined`) in network and PID namespaces of its own. Its folder is its disk.
"""
