"""A setting that nothing could act on is refused, and does not lock out a stack that has it."""

import pytest

from kubewright.model.load import warnings
from kubewright.model.refusals import refusals
from tests.model.samples import DOCKER, NONE, plan


@pytest.mark.parametrize(
    ("stack", "key", "value"),
    [
        (NONE, "profiles.small.labels", {"a": "b"}),
        (NONE, "pools.work.taints", "a:NoSchedule"),
        (NONE, "cluster.registryMirrors", {"docker.io": "https://mirror.example.org"}),
        (NONE, "rollout.drainTimeout", "1m"),
        ({}, "cluster.kubernetesDownloads", "https://mirror.example.org"),
        (DOCKER, "cluster.kubernetesDownloads", "https://mirror.example.org"),
    ],
)
def test_a_new_stack_is_refused_and_a_running_one_warned(stack, key, value):
    old = plan(stack | {key: value})
    [refusal] = refusals(None, old)
    assert refusal.startswith(f"{key}: has no effect ")
    grown = plan(stack | {key: value, "pools.work.count": 3}, old)
    assert refusals(old, grown) == refusals(old, plan(stack, old)) == []
    assert any(refusal in warning for warning in warnings(grown))
