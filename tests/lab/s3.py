"""A real S3 server, MinIO, on loopback and behind TLS."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import boto3

from tests.lab.certificates import Certificates
from tests.lab.control_plane import free_ports, when_ready
from tests.lab.namespaces import require_lab
from tests.lab.processes import Daemon

USER, PASSWORD = "tester", "the-password-of-the-s3-server"
_NUMBERS = count()


@dataclass(frozen=True)
class S3:
    host: str
    env: dict[str, str]  # to lay over os.environ
    client: object

    def bucket(self):
        self.client.create_bucket(Bucket=(name := f"bucket-{next(_NUMBERS)}"))
        return name

    def keys(self, bucket):
        return [each["Key"] for each in self.client.list_objects_v2(Bucket=bucket).get("Contents", [])]


@contextmanager
def s3_server(folder):
    require_lab()
    certificates = Certificates.create(Path(folder, "pki"))
    (own := Path(folder, "certs")).mkdir()
    shutil.copy(certificates.server, own / "public.crt")
    shutil.copy(certificates.server_key, own / "private.key")
    host, ca = f"127.0.0.1:{free_ports(1)[0]}", str(certificates.ca)
    command = ["minio", "server", f"--address={host}", f"--certs-dir={own}", Path(folder, "data")]
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    env = {
        "AWS_ENDPOINT_URL": f"https://{host}",
        "AWS_CA_BUNDLE": ca,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        # So that a client with no credentials looks for none elsewhere.
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
    }
    with Daemon(command, Path(folder, "minio.log"), env=os.environ | settings) as server:
        when_ready(server, None, ["--cacert", ca, f"https://{host}/minio/health/cluster"])
        login = {"aws_access_key_id": USER, "aws_secret_access_key": PASSWORD}
        yield S3(host, env, boto3.client("s3", endpoint_url=f"https://{host}", verify=ca, **login))
