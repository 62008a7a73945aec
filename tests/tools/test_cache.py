import hashlib
import io
import signal
import socket
import ssl
import subprocess
import sys
import tarfile
import zipfile

import pytest
import zstandard

from kubewright.tools.setup import cache, conda, download
from kubewright.tools.setup.errors import SetupError

pytestmark = pytest.mark.usefixtures("empty_cache")

BODY = b"a program" * 1000
SHA256 = hashlib.sha256(BODY).hexdigest()


def builder(body, *arguments):
    script = (
        "import os, sys, time\nfrom kubewright.tools.setup import cache\n"
        f"def build(folder):\n    (folder / 'first').touch()\n    {body}\n"
        "assert (cache.entry('thing', build) / 'second').exists()"
    )
    return subprocess.Popen([sys.executable, "-c", script, *arguments])


def test_concurrent_runs_build_once_and_all_see_the_whole_entry(tmp_path):
    body = "open(sys.argv[1], 'a').write('x'); time.sleep(0.3); (folder / 'second').touch()"
    runs = [builder(body, tmp_path / "count") for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert (tmp_path / "count").read_text() == "x"


def test_a_killed_build_leaves_no_entry_and_no_lock(empty_cache):
    assert builder("os.kill(os.getpid(), 9)").wait() == -signal.SIGKILL
    assert not (empty_cache / "thing").exists()
    folder = cache.entry("thing", lambda folder: (folder / "fresh").touch())
    assert [file.name for file in folder.iterdir()] == ["fresh"]


def test_an_unusable_cache_folder_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path / "file"))
    with pytest.raises(SetupError, match="Set KUBEWRIGHT_CACHE"):
        cache.entry("thing", lambda folder: None)


def test_a_file_is_downloaded_once(site):
    (site.folder / "tool").write_bytes(BODY)
    for _ in range(2):
        assert download.fetch(f"{site.url}/tool", SHA256).read_bytes() == BODY
    assert site.requests == ["/tool"]


def test_a_download_that_breaks_off_is_tried_again(site):
    (site.folder / "tool").write_bytes(BODY)
    site.broken = 2
    assert download.fetch(f"{site.url}/tool", SHA256).read_bytes() == BODY


def test_a_wrong_checksum_is_an_error_and_not_a_reason_to_fall_back(site, empty_cache):
    (site.folder / "tool").write_bytes(b"something else")
    with pytest.raises(SetupError, match=f"not {SHA256}") as error:
        download.fetch(f"{site.url}/tool", SHA256)
    assert not isinstance(error.value, download.Unreachable)
    assert not list((empty_cache / "downloads").iterdir())


def test_a_missing_file_or_server_is_unreachable(site):
    with pytest.raises(download.Unreachable, match="HTTP 404"):
        download.fetch(f"{site.url}/tool", SHA256)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(download.Unreachable, match=r"cannot reach 127\.0\.0\.1"):
            download.text(f"http://127.0.0.1:{deaf.getsockname()[1]}/tool")


def test_a_download_that_keeps_breaking_off_is_given_up(site):
    (site.folder / "tool").write_bytes(BODY)
    site.broken = 4
    with pytest.raises(download.Unreachable, match="broke off 3 times"):
        download.text(f"{site.url}/tool")
    assert site.broken == 1


def test_the_proxy_is_used_unless_the_host_is_exempt(site, monkeypatch):
    (site.folder / "tool").write_text("a program")
    monkeypatch.setenv("http_proxy", site.url)
    assert download.text(f"{site.url}/tool") == "a program"
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(download.Unreachable, match="HTTP 404"):
        download.text(f"{site.url}/tool")
    assert site.requests == ["/tool", f"{site.url}/tool"]  # a proxy is asked for the whole URL


def test_a_server_is_trusted_by_ssl_cert_file_and_only_under_its_own_name(site, tmp_path, monkeypatch):
    (site.folder / "tool").write_text("a program")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site.tls.load_cert_chain(certificate, key)
    url = site.url.replace("http:", "https:") + "/tool"
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")

    with pytest.raises(download.Unreachable, match="certificate verify failed"):
        download.text(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert download.text(url) == "a program"
    with pytest.raises(download.Unreachable, match="mismatch"):
        download.text(url.replace("127.0.0.1", "localhost"))


def test_a_conda_package_is_unpacked_with_its_modes(site, monkeypatch):
    member, tar = tarfile.TarInfo("bin/tool"), io.BytesIO()
    member.size, member.mode = len(BODY), 0o755
    with tarfile.open(fileobj=tar, mode="w") as archive:
        archive.addfile(member, io.BytesIO(BODY))
    package = site.folder / "tool-1.0-h0_0.conda"
    with zipfile.ZipFile(package, "w") as outer:
        outer.writestr("pkg-tool-1.0-h0_0.tar.zst", zstandard.compress(tar.getvalue()))
    pin = {"build": "h0_0", "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    monkeypatch.setattr(conda, "CHANNEL", site.url)
    monkeypatch.setattr(conda, "_pins", lambda: {"tool": {"1.0": pin}})

    tool = conda.package("tool") / "bin" / "tool"
    assert tool.read_bytes() == BODY
    assert tool.stat().st_mode & 0o100


def test_a_version_that_is_not_pinned_lists_those_that_are():
    with pytest.raises(SetupError, match=r"1\.29\.0 is not on offer; choose one of .*1\.34\.3"):
        conda.package("kubernetes-node", "1.29.0")
