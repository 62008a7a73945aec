"""The JSON Schema of a stack file, for editors. It comes from the config models."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from kubewright.model.config.stack import NAMESPACE, SECRETS, StackConfig
from kubewright.model.specs import BACKENDS

_SECURE = {"$ref": "#/$defs/Secure"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title here is the kind of value

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if key != "default" or value not in (None, [], {}, "")}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        names = self.generate_inner(schema["keys_schema"]).get("pattern")
        found = {"type": "object", "additionalProperties": self.generate_inner(schema["values_schema"])}
        return found | ({"propertyNames": {"pattern": names}} if names else {})

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found = super().model_schema(schema)
        del found["title"]
        short_form = schema["cls"].short_form
        return found | ({"type": ["object", short_form]} if short_form else {})

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def config_schema() -> dict[str, Any]:
    """The sections, without their namespace, and with no secret among their values."""
    return StackConfig.model_json_schema(schema_generator=_Generator)


def _or_secure(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_or_secure(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("title") in ("text", "URL", "URI", "domain", "public key"):
        about = {key: schema[key] for key in ("description", "default") if key in schema}
        return about | {"anyOf": [{key: schema[key] for key in schema if key not in about}, _SECURE]}
    return {key: _or_secure(value) for key, value in schema.items()}


def stack_schema() -> str:
    schema = _or_secure(config_schema())
    sections = {f"{NAMESPACE}:{name}": each for name, each in schema["properties"].items()}
    sections |= {f"{NAMESPACE}:{name}": {"description": about, **_SECURE} for name, about in SECRETS.items()}
    secure = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}
    config = {
        "type": "object",
        "properties": sections,
        "required": [f"{NAMESPACE}:{name}" for name in schema["required"]],
        "oneOf": [{"required": [f"{NAMESPACE}:{name}"]} for name in BACKENDS],
        "patternProperties": {f"^(?!{NAMESPACE}:)": {}},
        "additionalProperties": False,
    }
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Kubewright stack file",
        "type": "object",
        "properties": {"config": config},
        "required": ["config"],
        "$defs": schema["$defs"] | {"Secure": secure},
    }
    return json.dumps(whole, indent=2) + "\n"
