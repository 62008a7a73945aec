"""Checks requests against Proxmox's own API schema, where there is a copy.

The schema is under the AGPL and is not part of this project. KUBEWRIGHT_PVE_SCHEMA names a folder with pve-api-8.json
and pve-api-9.json: the array in api-viewer/apidata.js of github.com/proxmox/pve-docs.
"""

import json
import os
import re
from functools import cache
from pathlib import Path

from tests.proxmox.double.state import Refusal, bad_parameter

VARIABLE = "KUBEWRIGHT_PVE_SCHEMA"
BOOLEANS = {"0", "1", "on", "off", "yes", "no", "true", "false"}


@cache
def load(major):
    """The methods of each path, or None."""
    if not os.environ.get(VARIABLE):
        return None

    def walk(nodes):
        for node in nodes:
            yield node["path"], node.get("info", {})
            yield from walk(node.get("children", ()))

    return dict(walk(json.loads(Path(os.environ[VARIABLE], f"pve-api-{major}.json").read_text())))


def check(schema, method, template, call):
    info = schema.get(template, {}).get(method)
    if not info or not info.get("allowtoken", 1):
        raise Refusal(f"Method '{method} {template}' not implemented", 501)
    given = call.params | call.parts
    _properties(given, info["parameters"].get("properties", {}), None)
    rule = info.get("permissions", {"check": ["root"]}).get("check")
    if rule and not _allowed(rule, call, given):
        raise Refusal(f"Permission check failed (the schema asks for {rule})", 403)


def _properties(given, properties, within):
    for key, value in given.items():
        rule = properties.get(key) or properties.get(re.sub(r"\d+$", "[n]", key))
        if not rule:
            raise bad_parameter(within or key, f"{key}: property is not defined in schema")
        rule = properties[rule["alias"]] if "alias" in rule else rule
        if problem := _problem(str(value), rule):
            raise bad_parameter(within or key, f"{key}: {problem}")
        if isinstance(form := rule.get("format"), dict):
            main = next((name for name, part in form.items() if part.get("default_key")), "")
            items = [item.partition("=") for item in str(value).split(",") if item]
            _properties({(k if equals else main): (v if equals else k) for k, equals, v in items}, form, key)
    for key, rule in properties.items() if not within else ():
        if not rule.get("optional") and key not in given and "[n]" not in key:
            raise bad_parameter(key, "property is missing and it is not optional")


def _problem(value, rule):
    kind = rule.get("type")
    if kind == "boolean" and value.lower() not in BOOLEANS:
        return "type check ('boolean') failed"
    if kind in ("integer", "number"):
        if not re.fullmatch(r"-?\d+" if kind == "integer" else r"-?[\d.]+", value):
            return f"type check ('{kind}') failed"
        if not float(rule.get("minimum", "-inf")) <= float(value) <= float(rule.get("maximum", "inf")):
            return "value is out of range"
    if "enum" in rule and value not in rule["enum"]:
        return f"value '{value}' is not in the enumeration"
    if len(value) > int(rule.get("maxLength", len(value))):
        return "value is too long"
    pattern = rule.get("pattern", "")
    if pattern and "(?^" not in pattern and not re.fullmatch(pattern, value):  # the rest are in Perl's own syntax
        return "value does not match the regex pattern"
    return None


def _allowed(rule, call, given):
    match rule:
        case ["and", *rules]:
            return all(_allowed(one, call, given) for one in rules)
        case ["or", *rules]:
            return any(_allowed(one, call, given) for one in rules)
        case ["perm", path, privileges, *flags]:
            held = call.held(path.format(**given))
            return (any if "any" in flags else all)(name in held for name in privileges)
        case ["perm-modify", path]:
            return "Permissions.Modify" in call.held(path.format(**given))
        case ["userid-group", privileges, *_]:
            return any(name in call.held("/access/groups") for name in privileges)
        case ["userid-param", "self"]:
            return given["userid"] == call.user
        case ["userid-param", privilege]:
            return privilege in call.held(f"/access/realm/{given['userid'].rpartition('@')[2]}")
    return False
