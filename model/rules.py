"""What cannot work, seen on the whole Plan.

A new cluster or an edit is refused. These rules are not part of `parse`, which would lock out a cluster that already
runs with such a mistake: that one gets a warning until the offending part is edited.
"""

from collections.abc import Callable, Iterable

from kubewright.model import addon_rules, address_rules, cloud_init_rules, machine_rules, misreadings, unused_rules
from kubewright.model.addons import value_rules
from kubewright.model.errors import Mistake
from kubewright.model.kubeadm_patches import rules as kubeadm_rules
from kubewright.model.plan import Plan
from kubewright.model.talos_patches import rules as patch_rules

RULES: list[Callable[[Plan], Iterable[Mistake]]] = [
    misreadings.mistakes,
    machine_rules.mistakes,
    address_rules.mistakes,
    addon_rules.mistakes,
    cloud_init_rules.mistakes,
    patch_rules.mistakes,
    kubeadm_rules.mistakes,
    unused_rules.mistakes,
    value_rules.mistakes,
]


def mistakes(plan: Plan, running: Plan | None = None) -> list[str]:
    """The Plan's mistakes, but for those that the `running` one has in the very same parts."""
    found = []
    for rule in RULES:
        made = [mistake for mistake in rule(plan) if not (running and mistake.stands)]
        standing = [mistake.part for mistake in rule(running)] if running and made else []
        found += [mistake.message for mistake in made if mistake.part not in standing]
    return list(dict.fromkeys(found))
