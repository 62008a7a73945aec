"""What to write for the keys that people bring along from talhelper, OpenTofu, kubitect and Kubespray."""

from kubewright.model.config.values import fold

_ADVICE = {
    "agent": "the guest agent is on where the node has it; list qemu-guest-agent in talos.extensions or "
    "cloudInit.packages",
    "bastion": "there is no jump host; run Pulumi where the nodes' addresses are reachable",
    "clone template": "VMs are not cloned from a template; give the disk image that it was made from as image.url or "
    "image.path",
    "cores vcpu vcpus": "give the number of cores as a node's `cpu`",
    "controlPlane machineType": "list the node in a pool with that `role`",
    "hostname": "a node's name is its key under the pool's `nodes`",
    "installDisk installDiskSelector": "nodes boot from an image that is installed already; remove it",
    "ip": "give it as the node's `address`",
    "nameservers": "give them as network.dns",
    "numa sockets": "a VM has one socket, with `cpu` cores; remove it",
    "onBoot autostart": "VMs always start with their host; remove it",
    "schematic": "list its parts as talos.extensions and talos.kernelArgs",
    "secureBoot tpm": "VMs have neither Secure Boot nor a TPM; remove it",
    "uri": "give it under libvirt.hosts, by a name such as `local`",
    "usb": "only PCI devices are passed through; a USB device that you add to the VM by hand stays until a rebuild",
}
_BY_KEY = {fold(key): advice for keys, advice in _ADVICE.items() for key in keys.split()}
_ABOUT_MACHINES = ("cluster", "libvirt", "network", "pools", "profiles", "proxmox")


def advice(section: str, key: str) -> str | None:
    return _BY_KEY.get(fold(key)) if section in _ABOUT_MACHINES else None
