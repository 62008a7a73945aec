"""The table of back ends and distributions is whole, and nothing goes around it."""

import ast
from pkgutil import resolve_name

import pytest

from kubewright.model.config.problems import _paths
from kubewright.model.config.stack import StackConfig
from kubewright.model.plan import Plan
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS
from tests.model.samples import ROOT

SPECS = BACKENDS | DISTRIBUTIONS
LAYERS = ("model", "tools", "operations", "components", "stacks")


def names_in(node):
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return {item.value for item in items if isinstance(item, ast.Constant) and item.value in SPECS}


def by_name(source):
    """Each line that compares with a name or keeps a table by name, with those names."""
    for node in ast.walk(ast.parse(source)):
        found = set()
        if isinstance(node, ast.Compare):
            found = {name for side in (node.left, *node.comparators) for name in names_in(side)}
            if found == {"none"} and "distribution" not in ast.unparse(node):
                continue  # a CNI, for one
        elif isinstance(node, ast.MatchValue):
            found = names_in(node.value)
        elif isinstance(node, ast.Dict):
            keys = [names_in(key) for key in node.keys]
            found = set().union(*keys) if len(keys) > 1 and all(keys) else set()
        if found:
            yield node.lineno, found


@pytest.mark.parametrize(
    "source",
    [
        "plan.distribution != 'none'",
        "'talos' == kind",
        "backend in ('docker', 'libvirt')",
        "{'talos': 1, 'kubeadm': 2}[plan.distribution]",
        "match plan.backend:\n case 'proxmox': pass",
    ],
)
def test_the_search_finds_each_form(source):
    assert len(list(by_name(source))) == 1


def test_no_name_is_compared_outside_its_own_folder():
    found = []
    for path in (path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        own = {name for name in SPECS if any(part.startswith(name) for part in path.parts)}
        found += [f"{path}:{line}" for line, names in by_name((ROOT / path).read_text()) if names - own]
    assert found == [], "ask plan.backend_spec or plan.distribution_spec, and add to model/specs.py what they lack"


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_an_entry_names_only_what_exists(spec):
    dotted = [each for each in vars(spec).values() if isinstance(each, str) and each.startswith("kubewright.")]
    assert dotted and all(callable(resolve_name(each)) for each in dotted)
    keys = {path.rpartition(".")[2] for path in _paths(StackConfig)}
    assert {*spec.keys, *spec.refusals} <= keys
    assert not any(map(spec.takes, spec.refusals))


def test_each_back_end_has_its_section():
    assert BACKENDS.keys() <= StackConfig.model_fields.keys() & Plan.model_fields.keys()
