"""A Linux guest for the double: a container of the node image, which cloud-init sets up from the VM's cidata."""

import subprocess

from kubewright.tools import node_image
from tests.proxmox.guests import Wire

# The card must be there before cloud-init looks for it, and can be added only once the container runs.
# The steps take this for a VM, so it gets no working swapoff or modprobe: those would act on the host.
_BOOT = """
for program in swapoff modprobe; do cp --remove-destination /bin/true /usr/sbin/$program; done
until [ -e /sys/class/net/eth0 ]; do sleep 0.05; done
exec /usr/local/sbin/node-entrypoint
"""


def docker(*arguments):
    done = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"docker {arguments[0]}: {done.stderr}"
    return done.stdout.strip()


def spare_the_hosts_conntrack(name):
    """A VM's kube-proxy sizes the conntrack table, which a container may not."""
    kubectl = "/var/lib/kubewright/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system"
    script = f"""
        {kubectl} get configmap/kube-proxy -o yaml | sed 's/maxPerCore: null/maxPerCore: 0/' | {kubectl} replace -f - &&
        {kubectl} rollout restart daemonset/kube-proxy"""
    docker("exec", name, "sh", "-c", script)


class LinuxGuest:
    """Needs the lab's Docker daemon. Its stack says `preinstalled: true`, as the image holds Kubernetes."""

    def __init__(self, boot, version=node_image.VERSIONS[-1]):
        volumes = [f"--volume={path}" for path in node_image.VOLUMES]
        flags = ["--network=none", "--entrypoint=/bin/sh", *volumes, *node_image.run_flags()]
        self.container = docker("create", f"--name={boot.name}", *flags, node_image.ensure(version), "-c", _BOOT)
        seed = boot.folder / "cloud/seed/nocloud"
        seed.mkdir(parents=True)
        for name, text in boot.cidata.items():
            (seed / name).write_text(text)
        docker("cp", boot.folder / "cloud", f"{self.container}:/var/lib/")
        # netplan matches a card by its permanent address, which a veth lacks.
        (match := boot.folder / "10-netplan-eth0.network.d").mkdir()
        (match / "veth.conf").write_text(f"[Match]\nPermanentMACAddress=\nMACAddress={boot.mac}\n")
        docker("cp", match, f"{self.container}:/etc/systemd/network/")
        self._wire = None

    def start(self, boot):
        docker("start", self.container)
        self._wire = Wire(boot, pid=docker("inspect", "--format={{.State.Pid}}", self.container), configure=False)

    def stop(self):
        docker("stop", "--time=2", self.container)
        self._wire.close()

    def destroy(self):
        docker("rm", "--force", "--volumes", self.container)
