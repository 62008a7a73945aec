"""Every request to the internet, and downloads that are verified before anything uses them."""

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import urlsplit

from kubewright.tools.setup import cache
from kubewright.tools.setup.errors import SetupError

# Checksum lists do not name their algorithm, and the bridged Pulumi providers publish SHA-1.
ALGORITHMS = {40: "sha1", 64: "sha256"}
BUSY = (429, 500, 502, 503, 504)
ATTEMPTS = 3


class Unreachable(SetupError):
    """The server cannot be reached, or does not hand out the file."""

    def __init__(self, message: str, reason: object) -> None:
        super().__init__(message)
        self.reason = reason  # for a caller that names the URL itself


class BrokeOff(Unreachable):
    """The answer began, and did not end."""


@contextmanager
def request(method: str, url: str, timeout: float = 180, body: bytes = b"", **headers: str) -> Iterator[Any]:
    """urllib3's response, whatever its status, with the body unread and as it was sent."""
    # Imported late: most previews and steps download nothing.
    import requests
    import urllib3

    class Adapter(requests.adapters.HTTPAdapter):
        def cert_verify(self, *_: object, **__: object) -> None:
            """requests would put certifi's authorities in the place of this machine's and of SSL_CERT_FILE."""

    retries = urllib3.Retry(
        3, connect=2, read=2, other=0, status_forcelist=BUSY, backoff_factor=0.5, raise_on_status=False
    )
    try:
        with requests.Session() as session:
            session.adapters.update(dict.fromkeys(session.adapters, Adapter(max_retries=retries)))
            prepared = requests.Request(method, url, {"User-Agent": "kubewright", **headers}, data=body).prepare()
            with session.send(prepared, stream=True, timeout=(5, timeout)) as response:
                yield response.raw
    except (requests.RequestException, urllib3.exceptions.LocationValueError) as error:
        reason = getattr(error.args[0], "reason", None)  # without one, the text may hold the proxy's password
        cause = (reason.__cause__ or reason) if reason else type(error).__name__
        raise Unreachable(f"cannot reach {urlsplit(url).netloc} ({cause})", cause) from None
    except urllib3.exceptions.HTTPError:
        raise BrokeOff(f"the answer of {url} broke off", "its answer broke off") from None


def copy(url: str, file: IO[bytes], progress: Callable[[], None] = lambda: None, timeout: float = 180) -> None:
    """urllib3 repeats a request only until the answer begins, hence the loop."""
    for _ in range(ATTEMPTS):
        with suppress(BrokeOff), request("GET", url, timeout) as response:
            if response.status != 200:
                raise Unreachable(f"{url} answered HTTP {response.status}", f"HTTP Error {response.status}")
            file.truncate(file.seek(0))
            while chunk := response.read(1 << 20):
                file.write(chunk)
                progress()
            return
    raise BrokeOff(f"the download of {url} broke off {ATTEMPTS} times", f"it broke off {ATTEMPTS} times")


def digest(file: Any, algorithm: str = "sha256") -> str:
    """Of the whole of an open binary file."""
    file.seek(0)
    return hashlib.file_digest(file, algorithm).hexdigest()


def text(url: str) -> str:
    copy(url, file := io.BytesIO())
    return file.getvalue().decode(errors="replace")


def save(url: str, checksum: str, folder: Path) -> Path:
    """Download into the scratch folder of a cache entry, which a failure discards."""
    path = folder / PurePosixPath(urlsplit(url).path).name
    with path.open("w+b") as file:
        copy(url, file)
        if (found := digest(file, ALGORITHMS[len(checksum)])) != checksum.lower():
            raise SetupError(f"{url} has checksum {found}, not {checksum}. It was not installed; try again.")
    return path


def fetch(url: str, sha256: str) -> Path:
    """Return the cached copy of a file."""
    return next(cache.entry(f"downloads/{sha256}", lambda folder: save(url, sha256, folder)).iterdir())


def untar(stream: IO[bytes], folder: Path) -> None:
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        # Debian 12's Python 3.11.2 lacks extraction filters. The archive's checksum has been verified.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
