"""Readers for YAML documents and texts, given in place or as `@file`."""

import re
from typing import Annotated, Any

from kubewright.model import files
from kubewright.model.config.values import Kind, PrivateError, plain
from kubewright.model.errors import ConfigError
from kubewright.model.stack_file import read_documents


def document(value: Any) -> dict[str, Any]:
    """A mapping, or YAML text that holds one, as people paste it from Talos's or cloud-init's docs."""
    if isinstance(value, str):
        try:
            documents = read_documents(value)
        except ConfigError:
            documents = []
        value = documents[0] if len(documents) == 1 else None
    if not hasattr(value, "keys"):
        raise PrivateError("is not one YAML mapping; write its keys here, not a file's name or several documents")
    return dict(plain(value))


def content(value: Any) -> str:
    """A text as it is, or that of the file which it names."""
    if not isinstance(value, str):
        raise PrivateError('is not text; give the content, or a file as "@path"')
    return files.text(path) if (path := files.named(value)) else value


def _cloud_config(value: Any) -> dict[str, Any]:
    value = content(value) if isinstance(value, str) else value
    try:
        if isinstance(value, str):
            read_documents(value)
    except ConfigError as error:
        line, _, cause = error.problems[0].partition(": ")
        # A number or a date there may be a secret.
        cause = re.sub(r"\S*[0-9]\S*", "a value", cause)
        raise PrivateError(f"cannot be read at its {line}: {cause}" if cause else f"cannot be read: {line}") from None
    return document(value)


Content = Annotated[str, Kind("text or @file", content, may_be_sealed=True, verbatim=True)]
CloudConfig = Annotated[dict[str, Any], Kind("mapping", _cloud_config, type=["object", "string"])]
