"""`${NAME}` in files that talhelper or OpenTofu used to fill in. Here it would reach the cluster as it is."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from kubewright.model.config.problems import key_of
from kubewright.model.plan import Chart, Plan
from kubewright.model.talos_patches.forms import KeyPath
from kubewright.model.talos_patches.reading import leaves, patches_of

# A whole value, also in the YAML of an inline manifest. Inside a longer one it is likely a script's own.
_UNFILLED = re.compile(r"""(?:\A|: +)["']?\$\{\w+\}["']?$""", re.MULTILINE)
_PROBLEM = (
    "holds a ${VARIABLE}, which is not filled in; write its value, or for a secret move that part into the stack "
    "file and use `pulumi config set --secret --path`"
)


def _unfilled(tree: Any) -> Iterator[KeyPath]:
    return (path for path, value in leaves(tree) if isinstance(value, str) and _UNFILLED.search(value))


def warnings(plan: Plan) -> list[str]:
    found = [
        f"{patch.where(path)}: {key_of(path)} {_PROBLEM}"
        for node in plan.nodes
        for patch in patches_of(plan, node)
        for path in _unfilled(patch.body)
    ]
    # Not the user's own charts: Grafana, Loki and others fill such values in from their pods' environment.
    for name, chart in plan.addons:
        if isinstance(chart, Chart):
            found += (f"addons.{to_camel(name)}: {key_of(path)} {_PROBLEM}" for path in _unfilled(chart.values))
    return list(dict.fromkeys(found))
