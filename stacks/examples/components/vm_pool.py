"""Two machines, on Proxmox if the stack's config has a `proxmox` section and else on Docker."""

import pulumi

from kubewright.components import VmPool, VmPoolArgs

args = VmPoolArgs(
    count=2,
    first_address="10.213.9.11",
    cpu=1,
    memory="1Gi",
    disk="10Gi",
    network={"subnet": "10.213.9.0/24", "gateway": "10.213.9.1"},
)
if proxmox := pulumi.Config().get_object("proxmox"):  # endpoint, hosts and datastore
    args.proxmox = proxmox
    args.proxmox_token = pulumi.Config().get_secret("proxmoxToken")
    args.image = {"url": "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"}
else:
    args.docker = {}

web = VmPool("web", args)
pulumi.export("nodes", web.nodes)
pulumi.export("sshKey", web.ssh_private_key)
pulumi.export("knownHosts", web.known_hosts)
