"""Helm values: ours first, the user's over them."""

from collections.abc import Mapping
from typing import Any

from kubewright.model.merge import merge
from kubewright.model.plan import CONTROL_PLANE_TAINT, Chart

Values = dict[str, Any]


def lookup(values: Mapping[str, Any], path: str, default: Any = None) -> Any:
    found: Any = values
    for key in path.split("."):
        if not isinstance(found, Mapping) or found.get(key) is None:
            return default
        found = found[key]
    return found


def nested(path: str, value: Any) -> Values:
    first, _, rest = path.partition(".")
    return {first: nested(rest, value) if rest else value}


def placement(chart: Chart, *prefixes: str) -> Values:
    """Lets Deployments onto control planes, as a last resort: every worker may be tainted.

    The chart takes `tolerations` and `affinity` after each of the prefixes.
    """
    role = CONTROL_PLANE_TAINT.key  # also their label
    workers = {"weight": 100, "preference": {"matchExpressions": [{"key": role, "operator": "DoesNotExist"}]}}
    settings = {
        "tolerations": [{"key": role, "operator": "Exists"}],
        "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution": [workers],
    }
    layers = (nested(prefix + key, value) for prefix in prefixes for key, value in settings.items())
    return merge(*layers) if chart.on_control_planes else {}
