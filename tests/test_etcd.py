"""When etcd's gateway counts as having lost its quorum. talos/test_quorum.py has the cases that take real members."""

import socket

import pytest

from kubewright.operations.clients.certificates import throwaway_authority
from kubewright.operations.clients.etcd import Etcd, NoQuorum
from kubewright.operations.clients.https import Unavailable

MUTE, CLOSED, ALSO_CLOSED = "127.0.0.1", "127.0.0.2", "127.0.0.3"
NO_ROUTE = ["198.51.100.1", "198.51.100.2"]  # the lab has none


@pytest.mark.parametrize(
    ("addresses", "lost"),
    [
        ([CLOSED, ALSO_CLOSED, NO_ROUTE[0]], True),
        ([MUTE], True),
        ([CLOSED, *NO_ROUTE], False),
        (NO_ROUTE, False),
    ],
)
def test_only_members_that_are_seen_to_be_down_count(lab, addresses, lost):
    with socket.create_server((MUTE, 0)) as server, pytest.raises(Unavailable) as failure:
        Etcd(throwaway_authority(), addresses, server.getsockname()[1]).members()
    assert isinstance(failure.value, NoQuorum) is lost
