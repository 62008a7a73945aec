"""Backups in S3 or a compatible server. The endpoint, region and credentials are boto3's own settings."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO, TYPE_CHECKING

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, SSLError

from kubewright.model.errors import KubewrightError
from kubewright.operations.clients import scratch
from kubewright.operations.recovery.places import Place

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_SERVER = "AWS_ENDPOINT_URL and AWS_DEFAULT_REGION"
_FIXES = {403: f"check {_CREDENTIALS}, and what they may do", 404: "check the bucket and the name"}
_TRANSFER = TransferConfig(max_concurrency=4, max_io_queue=16)


@cache
def _client() -> "S3Client":
    try:
        return boto3.client("s3", config=Config(connect_timeout=10, retries={"mode": "standard"}))
    except ValueError:  # whose text repeats the URL, with any password in it
        raise KubewrightError(f"{_SERVER}: name no server; give a URL such as https://s3.example.org") from None


def at(url: str) -> Place:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    # Neither message repeats the URL, which may hold a password.
    if "?" in url:
        raise KubewrightError(f"s3://...: a backup's URL takes no options; leave out the ?, and set {_SERVER}")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise KubewrightError(
            f"s3://...: must go on with a bucket's name alone; give the server in {_SERVER}, and set {_CREDENTIALS}"
        )
    return _Object(bucket, key)


class _Object(Place):
    def __init__(self, bucket: str, key: str) -> None:
        self._bucket, self._key = bucket, key
        self._prefix = f"{key.removesuffix('/')}/" if key else ""

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._key}"

    def __truediv__(self, name: str) -> Place:
        return _Object(self._bucket, self._prefix + name)

    def is_folder(self) -> bool:
        return self._key == self._prefix or (not self.is_file() and self._first(self._prefix) is not None)

    def is_file(self) -> bool:
        return self._first(self._key) == self._key

    def names(self) -> list[str]:
        with self._asking("listed") as s3:
            pages = s3.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix, Delimiter="/"
            )
            return [each["Key"].removeprefix(self._prefix) for page in pages for each in page.get("Contents", [])]

    def start(self, size: int) -> bytes:
        with self._asking("read") as s3:
            return s3.get_object(Bucket=self._bucket, Key=self._key, Range=f"bytes=0-{size - 1}")["Body"].read(size)

    def open(self) -> IO[bytes]:
        with ExitStack() as stack, self._asking("read") as s3:
            file = stack.enter_context(scratch.nameless())
            s3.download_fileobj(self._bucket, self._key, file, Config=_TRANSFER)
            file.seek(0)
            stack.pop_all()
            return file

    def put(self, content: IO[bytes]) -> None:
        with self._asking("written") as s3:
            s3.upload_fileobj(content, self._bucket, self._key, Config=_TRANSFER)

    def delete(self) -> None:
        with self._asking("deleted") as s3:
            s3.delete_object(Bucket=self._bucket, Key=self._key)

    def _first(self, prefix: str) -> str | None:
        """A listing says why it fails, which the answer to a HEAD cannot."""
        with self._asking("looked up") as s3:
            found = s3.list_objects_v2(Bucket=self._bucket, Prefix=prefix, MaxKeys=1).get("Contents")
            return found[0]["Key"] if found else None

    @contextmanager
    def _asking(self, participle: str) -> Iterator["S3Client"]:
        try:
            yield _client()
            return
        except ClientError as error:
            why = error.response["Error"].get("Message") or error.response["Error"].get("Code")
            fix = _FIXES.get(error.response["ResponseMetadata"]["HTTPStatusCode"], f"check the server, {_SERVER}")
        except NoCredentialsError:
            why, fix = "there are no credentials", f"set {_CREDENTIALS}"
        except SSLError as error:
            why, fix = str(error.kwargs["error"]), "name the server's authority in AWS_CA_BUNDLE"
        except (BotoCoreError, Boto3Error) as error:
            why, fix = re.sub(r"(?<=://)\S*@", "", str(error)), f"check {_SERVER}, and the other AWS_ settings"
        raise KubewrightError(f"{self}: cannot be {participle} ({why}); {fix}") from None
