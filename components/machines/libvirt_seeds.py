"""First-boot data, which holds the node's host key.

The provider leaves its copy in the temporary folder when it fails or is killed, and a half-made volume on the host.
So it makes the volume without the key. That is written just before the machine is made, and taken out if that fails.
"""

import io
from contextlib import ExitStack

from kubewright.model import cloud_init
from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.operations.clients import process, scratch
from kubewright.operations.machines.libvirt import names
from kubewright.operations.machines.libvirt.pool import Pool

KEYLESS = "#cloud-config\n"


def _iso(plan: Plan, node: Node, user_data: str) -> bytes:
    """By the provider's own program, since the provider reads the volume back at each refresh."""
    texts = {
        "user-data": user_data,
        "meta-data": cloud_init.meta_data(node),
        "network-config": cloud_init.network_config(plan, node),
    }
    command = ["mkisofs", "-quiet", "-volid", "cidata", "-joliet", "-rational-rock", "-follow-links", "-graft-points"]
    with ExitStack() as stack:
        for name, text in texts.items():
            file = stack.enter_context(scratch.nameless())
            file.write(text.encode())
            command.append(f"{name}={stack.enter_context(scratch.named(file))}")
        done = process.run(command)
    if done.returncode:
        raise KubewrightError(f"{node.name}: mkisofs failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _write(pool: Pool, name: str, image: bytes) -> None:
    """An upload does not truncate, so zeros cover the rest."""
    pool.write(name, 0, io.BytesIO(image.ljust(pool.volume(name).capacity, b"\0")))


def fill(pool: Pool, plan: Plan, node: Node, identity: Identity) -> None:
    _write(pool, names.seed_volume(identity.mark(node)), _iso(plan, node, cloud_init.user_data(plan, node, identity)))


def empty(pool: Pool, plan: Plan, node: Node, identity: Identity) -> None:
    """Unless the machine did start, and may be reading it."""
    if node.name not in pool.host.names("list"):
        _write(pool, names.seed_volume(identity.mark(node)), _iso(plan, node, KEYLESS))
