"""The scripts that turn an etcd snapshot into a member's data, with a program from an etcd image."""

import re
from shlex import join, quote

from kubewright.model.cloud_site import proxy_exports
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.clients.https import origin
from kubewright.operations.distributions.kubeadm import documents, host
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.kubeadm.layout import BIN, ETCD, MIRRORS, RESTORE, SNAPSHOT
from kubewright.operations.distributions.linux_scripts import lines, write

_FIRST_WITH_ETCDUTL = "3.6.5-0"


def etcd_image(node: Node, given: Source, found: Host) -> str:
    """A script that prints the etcd image that kubeadm gives the node."""
    config = f"{RESTORE}/images.yaml"
    return lines(
        write(config, documents.init(given, found.etcd_tag), "600"),
        f"PATH={quote(host.bundle(node))}/bin:{BIN}:$PATH",
        f"images=$(kubeadm config images list --config {config})",
        'echo "$images" | grep /etcd:',
    )


def tool(image: str) -> tuple[str, str]:
    """The image and the program that restore a snapshot for the etcd in `image`.

    registry.k8s.io's images have etcdutl only from 3.6.5 on, and etcdctl can restore only before 3.6.
    """
    repository, _, tag = image.rpartition(":")
    if _numbers(tag) < [3, 6]:
        return image, "etcdctl"
    return f"{repository}:{max(tag, _FIRST_WITH_ETCDUTL, key=_numbers)}", "etcdutl"


def restore(plan: Plan, node: Node, image: str) -> str:
    """Makes the node etcd's only member, with the data of the uploaded snapshot."""
    return lines(
        f"mkdir -p -m 700 {ETCD}",
        _unpack(plan, node, image, ETCD),
        f"mv {ETCD}/restored/member {ETCD}/member",
        f"rm -r {ETCD}/restored {RESTORE}",
    )


def rehearse(plan: Plan, node: Node, image: str) -> str:
    """The same in a scratch folder, which leaves a running member alone."""
    return lines(f"trap 'rm -rf {RESTORE}' EXIT", _unpack(plan, node, image, RESTORE))


def _unpack(plan: Plan, node: Node, image: str, folder: str) -> str:
    image, program = tool(image)
    peer = origin(documents.addresses(plan, node)[0], 2380)
    command = [
        *(f"/usr/local/bin/{program}", "snapshot", "restore", "/snapshot.db", "--data-dir", "/data/restored"),
        *("--name", node.name, "--initial-cluster", f"{node.name}={peer}", "--initial-advertise-peer-urls", peer),
        # Surviving kubelets have seen later revisions, and would otherwise never notice that time went back.
        *("--bump-revision", "1000000000", "--mark-compacted"),
    ]
    return f"""\
image={quote(image)}
ctr -n k8s.io images list -q | grep -qxF "$image" || (
{proxy_exports(plan)}
ctr -n k8s.io images pull --hosts-dir {MIRRORS} "$image" >/dev/null
)
rm -rf {folder}/restored
ctr -n k8s.io run --rm --net-host --mount type=bind,src={folder},dst=/data,options=rbind:rw \\
  --mount type=bind,src={SNAPSHOT},dst=/snapshot.db,options=rbind:rw "$image" "kubewright-restore-$(date +%s)" \\
  {join(command)}"""


def _numbers(tag: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", tag)]
