"""Downloads that are verified before anything uses them."""

import hashlib
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from kubewright.tools.setup import cache
from kubewright.tools.setup.errors import SetupError

# Checksum lists do not name their algorithm, and the bridged Pulumi providers publish SHA-1.
ALGORITHMS = {40: "sha1", 64: "sha256"}
RETRIES = urllib3.Retry(total=None, connect=2, read=2, status=3, other=0, redirect=5, backoff_factor=0.5)
BUSY = (429, 500, 502, 503, 504)
ATTEMPTS = 3


class Unreachable(SetupError):
    """The server cannot be reached, or does not hand out the file."""


def _open(url: str) -> urllib3.BaseHTTPResponse:
    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    pool = urllib3.PoolManager()
    if proxy:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=address.auth)
        pool = urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=login)
    try:
        response = pool.request(
            "GET",
            url,
            preload_content=False,
            decode_content=False,
            timeout=urllib3.Timeout(connect=5, read=180),
            retries=RETRIES.new(status_forcelist=BUSY, raise_on_status=False),
        )
    except urllib3.exceptions.MaxRetryError as error:
        raise Unreachable(f"cannot reach {parts.netloc} ({type(error.reason).__name__})") from error
    except urllib3.exceptions.HTTPError as error:
        raise Unreachable(f"cannot reach {parts.netloc} ({type(error).__name__})") from error
    if response.status != 200:
        response.close()
        raise Unreachable(f"{url} answered HTTP {response.status}")
    return response


def _copy(url: str, path: Path) -> None:
    for _ in range(ATTEMPTS):
        try:
            with _open(url) as response, path.open("wb") as file:
                shutil.copyfileobj(response, file)
            return
        except urllib3.exceptions.HTTPError:
            continue
    raise Unreachable(f"the download of {url} broke off {ATTEMPTS} times")


def text(url: str) -> str:
    try:
        with _open(url) as response:
            return response.read().decode(errors="replace")
    except urllib3.exceptions.HTTPError as error:
        raise Unreachable(f"the download of {url} broke off") from error


def save(url: str, checksum: str, folder: Path) -> Path:
    """Download into `folder`, uncached."""
    path = folder / PurePosixPath(urlsplit(url).path).name
    _copy(url, path)
    with path.open("rb") as file:
        found = hashlib.file_digest(file, ALGORITHMS[len(checksum)]).hexdigest()
    if found != checksum.lower():
        path.unlink()
        raise SetupError(f"{url} has checksum {found}, not {checksum}. It was not installed; try again.")
    return path


def fetch(url: str, sha256: str) -> Path:
    """Return the cached copy of a file."""

    def build(folder: Path) -> None:
        save(url, sha256, folder)

    return next(cache.entry(f"downloads/{sha256}", build).iterdir())


def untar(stream: IO[bytes], folder: Path) -> None:
    if not hasattr(tarfile, "data_filter"):
        # Debian 12's Python 3.11.2 lacks extraction filters. The archive's checksum has been verified.
        with tarfile.open(fileobj=stream, mode="r|*") as archive:
            archive.extractall(folder)
        return
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        archive.extractall(folder, filter="data")
