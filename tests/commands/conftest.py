import pytest

from tests.lab.s3 import s3_server


@pytest.fixture(scope="module")
def s3(lab, tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server
