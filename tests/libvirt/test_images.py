"""Base images, on a real libvirtd."""

import functools
import gzip
import hashlib
import http.server
import io
import lzma
import subprocess
import threading

import pytest
import zstandard

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Image
from kubewright.model.run import Credentials
from kubewright.operations.machines.libvirt import image_source, images
from kubewright.operations.machines.libvirt.pool import Pool
from kubewright.operations.reporting.progress import together
from tests.libvirt.stacks import config, hypervisor, idle_image


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def with_image(host, **image):
    sections = config(host.uri, "")
    sections["cluster"]["image"] = image
    libvirt = hypervisor(sections)
    return libvirt, libvirt.plan.nodes[0]


@pytest.fixture
def site(lab, tmp_path):
    """Serves the test's folder, and lists what was asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_many_nodes_download_an_image_once(host, image, site):
    url, requests = site
    libvirt, node = with_image(host, url=f"{url}/{image.name}", sha256=sha256(image))
    assert not libvirt.has_image(node)
    together(libvirt.fetch_image, [node] * 3)

    assert libvirt.has_image(node)
    assert requests == [f"/{image.name}"]
    assert [sha256(host.pool_folder / name) for name in host.volumes()] == [sha256(image)]
    assert host.pool_folder.stat().st_mode & 0o777 == 0o710


@pytest.mark.parametrize("source", ["url", "path"])
def test_a_wrong_checksum_uploads_nothing(host, image, site, source):
    where = {"url": f"{site[0]}/{image.name}", "path": str(image)}[source]
    libvirt, node = with_image(host, **{source: where}, sha256="ab" * 32)
    with pytest.raises(KubewrightError, match=f"has sha256 {sha256(image)}, not abab"):
        libvirt.fetch_image(node)
    assert host.volumes() == []


def test_a_dead_url_is_named(host, site):
    libvirt, node = with_image(host, url=f"{site[0]}/gone.qcow2", sha256="ab" * 32)
    with pytest.raises(KubewrightError, match=r"cannot download the image .*gone\.qcow2: HTTP Error 404"):
        libvirt.fetch_image(node)


def test_an_interrupted_upload_counts_as_absent_and_is_finished(host, image, monkeypatch):
    libvirt, node = with_image(host, path=str(image))
    write = Pool.write

    def die_after_writing(*args):
        write(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pool, "write", die_after_writing)
        libvirt.fetch_image(node)
    (name,) = host.volumes()
    assert not libvirt.has_image(node)

    libvirt.fetch_image(node)
    assert libvirt.has_image(node)
    assert sha256(host.pool_folder / name) == sha256(image)


def test_prune_offers_only_images_that_back_nothing(host, image):
    names = []
    for build in ("backs a disk", "unused", "current"):
        idle_image(image, build)
        libvirt, node = with_image(host, path=str(image))
        libvirt.fetch_image(node)
        names.append(image_source.volume_name(node.image))
    overlay = ("--format", "qcow2", "--backing-vol", names[0], "--backing-vol-format", "qcow2")
    host.virsh("vol-create-as", "kubewright", "theirs.qcow2", "1G", *overlay)
    host.virsh("vol-create-as", "kubewright", "kubewright-work-1.0123456789ab.01234567.qcow2", "1G")
    before = set(host.volumes())

    for wanted, gone in ((False, names[1:2]), (True, names[1:])):
        for _, delete in images.unused(libvirt.plan, Credentials(), wanted):
            delete()
        assert before - set(host.volumes()) == set(gone)


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zstandard.compress])
def test_a_compressed_image_is_checked_as_published_and_then_unpacked(image, tmp_path, pack):
    packed = tmp_path / "packed"
    packed.write_bytes(pack(image.read_bytes()))
    with image_source.opened(Image(name="x", path=str(packed), sha256=sha256(packed)), "cluster.image") as file:
        file.seek(0)
        assert file.read() == image.read_bytes()


def test_what_is_not_a_whole_disk_is_refused(image, tmp_path):
    page, overlay = tmp_path / "page.qcow2", tmp_path / "overlay.qcow2"
    page.write_text("<html>Not found</html>")
    subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", image, overlay], check=True)
    for path, problem in ((page, "neither qcow2 nor a raw disk"), (overlay, "needs a backing file")):
        with pytest.raises(KubewrightError, match=f"^pools.work.image: .*{problem}"):
            image_source.inspect(Image(name="x", path=str(path)), "pools.work.image")


def test_an_upload_that_cannot_read_or_is_refused_fails_and_does_not_hang(host, image):
    class Unreadable(io.BytesIO):
        def read(self, size=-1):
            raise OSError("bad sector")

    libvirt, node = with_image(host, path=str(image))
    libvirt.fetch_image(node)
    pool = libvirt._pool(node)
    with pytest.raises(KubewrightError, match="stopped: bad sector"):
        pool.write(image_source.volume_name(node.image), 0, Unreadable())
    with pytest.raises(KubewrightError, match="vol-upload"):
        pool.write("missing", 0, io.BytesIO(bytes(2**22)))
