"""A double of Talos 1.12 to 1.14 that the real talosctl talks to, with a real etcd and a real kube-apiserver behind it.

Each node is one process (`machined`) in network and PID namespaces of its own. Its folder is its disk.
../test_contract.py holds it, or a real Talos, to what it promises.
"""
