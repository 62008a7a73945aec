"""OS images on Proxmox storage. They are named by content, shared between stacks, and kept by destroy."""

import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kubewright.model.plan import Image, Node, Plan
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError, segment
from kubewright.operations.reporting.progress import say
from kubewright.tools.setup.download import digest

PREFIX = "kubewright-"
SEED_PREFIX = f"{PREFIX}seed-"
_TRANSFER = 3600  # seconds
_QCOW2 = b"QFI\xfb"
_locks: dict[tuple[str, str], threading.Lock] = {}


def file_name(image: Image) -> str:
    """Proxmox imports by extension, and does not know .img, under which Ubuntu publishes qcow2."""
    name = re.sub(r"[^\w.-]", "_", image.name.removeprefix(PREFIX), flags=re.ASCII).removesuffix(".img")
    return PREFIX + (name if name.endswith((".qcow2", ".raw", ".vmdk")) else f"{name}.qcow2")


def volume_id(plan: Plan, name: str) -> str:
    assert plan.proxmox
    return f"{plan.proxmox.image_datastore}:import/{name}"


def local_problem(image: Image, key: str) -> ProxmoxError | None:
    """Why the image's own file cannot be uploaded. `key` is where the stack file gives it."""
    assert image.path
    try:
        with Path(image.path).expanduser().open("rb") as file:
            is_qcow2 = file.read(4) == _QCOW2
    except OSError as error:
        return ProxmoxError(f"{key}.path: {image.path}: {error.strerror}", "give a path from the project")
    if file_name(image).endswith(".qcow2") and not is_qcow2:
        fix = "give an uncompressed qcow2 image, or a raw one whose name ends in .raw"
        return ProxmoxError(f"{key}.path: {image.path} is not a qcow2 image", fix)
    return None


class Store:
    """The `import` content of the image datastore, as one host sees it."""

    def __init__(self, api: Api, host: str) -> None:
        self.api, self.host = api, host
        self.storage = api.settings.image_datastore
        self._path = f"/nodes/{host}/storage/{self.storage}"

    def files(self) -> dict[str, int]:
        rows = self.api.get(f"{self._path}/content", content="import")
        return {row["volid"].rpartition("/")[2]: row.get("size", 0) for row in rows}

    def is_shared(self) -> bool:
        return any(row.get("shared") for row in self.api.get(f"/nodes/{self.host}/storage", storage=self.storage))

    def upload(self, name: str, file: BinaryIO, sha256: str) -> None:
        fields = {"content": "import", "checksum-algorithm": "sha256", "checksum": sha256}
        task = self.api.upload(f"{self._path}/upload", fields, name, file)
        self.api.finish(task, self.host, f"the upload of {name}", _TRANSFER)

    def download(self, name: str, url: str, sha256: str | None) -> None:
        request = {"content": "import", "filename": name, "url": url}
        if sha256:
            request |= {"checksum-algorithm": "sha256", "checksum": sha256}
        task = self.api.call("POST", f"{self._path}/download-url", request)
        fix = f"check the image's URL and sha256, and that {self.host} can reach it"
        self.api.finish(task, self.host, f"the download of {name}", _TRANSFER, fix)

    def delete(self, name: str) -> None:
        task = self.api.call("DELETE", f"{self._path}/content/{segment(f'{self.storage}:import/{name}')}")
        self.api.finish(task, self.host, f"the deletion of {name}")


def fetch(api: Api, node: Node, key: str) -> None:
    assert node.image and node.host
    image, store, name = node.image, Store(api, node.host), file_name(node.image)
    with _locks.setdefault(("" if store.is_shared() else node.host, name), threading.Lock()):
        if name in store.files():
            return
        if image.path:
            _upload(store, image, key)
            return
        assert image.url
        say(node.host, f"downloading {name} to {store.storage}")
        try:
            store.download(name, image.url, image.sha256)
        except ProxmoxError:
            if name not in store.files():  # else another stack was quicker
                raise


def _upload(store: Store, image: Image, key: str) -> None:
    assert image.path
    if problem := local_problem(image, key):
        raise problem
    with Path(image.path).expanduser().open("rb") as file:
        sha256 = digest(file)
        if image.sha256 and image.sha256.lower() != sha256:
            raise ProxmoxError(f"{key}.sha256: {image.path} has {sha256}", "correct the file or the sum")
        say(store.host, f"uploading {image.path} to {store.storage}")
        store.upload(file_name(image), file, sha256)


def unused(plan: Plan, credentials: Credentials, wanted: bool) -> list[tuple[str, Callable[[], None]]]:
    """Our files on every online host, each with the way to delete it; those that the Plan names only if `wanted`.

    A VM's disk is a full copy, so no VM needs any of them.
    """
    assert plan.proxmox
    api = Api(plan.proxmox, credentials)
    named = {(node.host, file_name(node.image)) for node in plan.nodes if node.image and not wanted}
    found: list[tuple[str, Callable[[], None]]] = []
    for host in sorted({row["node"] for row in api.get("/nodes") if row["status"] == "online"} - {*plan.lost_hosts}):
        store = Store(api, host)
        rows = [row for row in api.get(f"/nodes/{host}/storage", content="import") if row["storage"] == store.storage]
        if not rows or not rows[0].get("active"):
            continue
        shared = bool(rows[0].get("shared"))
        kept = {name for where, name in named if shared or where == host}
        for name, size in sorted(store.files().items()):
            if name.startswith(PREFIX) and name not in kept:
                label = f"{host}: {volume_id(plan, name)} ({size / (1 << 20):.0f} MiB)"
                found.append((label, partial(store.delete, name)))
        if shared:
            break
    return found
