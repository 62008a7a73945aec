"""First-boot data for cloud-init, without snippets and so without SSH.

A `cidata` ISO is uploaded, imported as a small disk of the new VM, and deleted. The host key in it is then the VM's
alone: it migrates with the VM, goes with it, and is on no storage that others may read. A CD would also be
invisible to Debian's cloud kernel, which has no driver for one.
"""

import hashlib
import io

import pycdlib

from kubewright.model import cloud_init
from kubewright.model.identity import Identity, Mark
from kubewright.model.plan import Node, Plan
from kubewright.operations.machines.proxmox.api import Api
from kubewright.operations.machines.proxmox.images import SEED_PREFIX, Store


def file_name(mark: Mark) -> str:
    return f"{SEED_PREFIX}{mark.cluster_id}-{mark.node}.raw"


def render(plan: Plan, node: Node, identity: Identity) -> bytes:
    # The card tells the guest its MTU at each start. Written here, it would outlast an edit.
    plan = plan.model_copy(update={"network": plan.network.model_copy(update={"mtu": None})})
    files = {
        "meta-data": cloud_init.meta_data(node),
        "user-data": cloud_init.user_data(plan, node, identity),
        "network-config": cloud_init.network_config(plan, node),
    }
    iso = pycdlib.PyCdlib()
    iso.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in files.items():
        data = text.encode()
        plain = name.replace("-", "_").upper()
        iso.add_fp(io.BytesIO(data), len(data), f"/{plain}.;1", rr_name=name, joliet_path=f"/{name}")
    image = io.BytesIO()
    iso.write_fp(image)
    iso.close()
    return image.getvalue()


def upload(api: Api, plan: Plan, node: Node, identity: Identity) -> None:
    assert node.host
    data, mark = render(plan, node, identity), identity.mark(node)
    Store(api, node.host).upload(file_name(mark), io.BytesIO(data), hashlib.sha256(data).hexdigest())


def discard(api: Api, host: str, mark: Mark) -> None:
    store = Store(api, host)
    if file_name(mark) in store.files():
        store.delete(file_name(mark))
