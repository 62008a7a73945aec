import socket

import pytest

from kubewright.operations.clients.certificates import throwaway_authority
from kubewright.operations.clients.etcd import Etcd, NoQuorum


def test_a_member_that_listens_and_never_answers_counts_as_down():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        etcd = Etcd(throwaway_authority(), ["127.0.0.1"], mute.getsockname()[1])
        with pytest.raises(NoQuorum, match="has not begun to serve"):
            etcd.members()
