"""What only a rebuild can change: the fields that declare so. A machine is replaced when their digest differs.

Changing how the digest is made would rebuild every node of every cluster. A new such field must be None or empty by
default, which leaves it out.
"""

import hashlib
import json

from pydantic_core import to_jsonable_python

from kubewright.model.effects import differences, values
from kubewright.model.plan import Node, Plan


def digest(node: Node, plan: Plan) -> str:
    facts = {
        edit.fact or field: to_jsonable_python(value, exclude_none=True)
        for model in (node, plan)
        for edit, (_, field, value) in values(model, plan, "rebuild").items()
        if value not in (None, (), {})
    }
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:8]


def explain(was: Node, old: Plan, node: Node, new: Plan) -> str:
    """Why the node's digest differs, in words."""
    found = (*differences(was, node, new, "rebuild"), *differences(old, new, new, "rebuild"))
    return ", ".join(each.text for each in found) or "network or VM settings changed while it was held"
