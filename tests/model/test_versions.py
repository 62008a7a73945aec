"""Going back, and releases that are older or newer than we know."""

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.load import warnings
from tests.model.samples import KUBEADM, plan, problems


@pytest.mark.parametrize("edit", [{"cluster.kubernetesVersion": "1.34.2"}, {"cluster.talos.version": "1.12.5"}])
def test_going_back_within_a_minor_rolls_every_node(edit):
    old, new = plan({}), plan(edit)
    assert refusals(old, new) == []
    assert [change.action for change in changes(old, new)] == ["upgrade"] * len(new.nodes)


def test_going_back_a_minor_is_refused_with_the_way_forward():
    (refusal,) = refusals(plan({}), plan({"cluster.kubernetesVersion": "1.33.4"}))
    assert "use any 1.34 release, or restore a backup" in refusal


@pytest.mark.parametrize(
    "edit", [{"cluster.talos.version": "1.20.0"}, KUBEADM | {"cluster.kubernetesVersion": "1.45.0"}]
)
def test_a_newer_release_only_warns(edit):
    assert sum("is newer than this Kubewright knows" in each for each in warnings(plan(edit))) == 1


@pytest.mark.parametrize(
    "edit", [{"cluster.talos.version": "1.11.5"}, KUBEADM | {"cluster.kubernetesVersion": "1.31.0"}]
)
def test_an_older_release_is_refused_with_the_reason_and_the_way_in(edit):
    (problem,) = problems(edit)
    assert "because" in problem and "To move in from an older cluster" in problem
