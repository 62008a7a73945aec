"""Readers for YAML documents and texts, given in place or as `@file`."""

import base64
import re
from typing import Annotated, Any

from kubewright.model import files
from kubewright.model.config.values import Kind, PrivateError, plain
from kubewright.model.errors import ConfigError
from kubewright.model.stack_file import read_documents
from kubewright.model.talos_patches.places import name_line

# Where the reader quotes a value. A password without quotes may pass for any of these.
_VALUES = {
    r"^\*.* has no finished anchor": "a value that starts with * has no finished anchor",
    r"^the tag .* means nothing to Pulumi; write the value": "a value starts with !, and so is a tag; put it in quotes",
    r"^\S+ is a number": "a value is a number",
    r"^Pulumi turns \S+ into a time of day": "a value would be read as a time",
}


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


def documents(text: str, file: str = "") -> list[Any]:
    """Every YAML document in a text. A mistake names the file and the line, and repeats no value."""
    try:
        return read_documents(text)
    except ConfigError as error:
        found = re.fullmatch(r"line ([0-9]+): (.*)", error.problems[0], re.DOTALL)
        if not found:
            raise PrivateError(f"cannot be read{f' from {file}' if file else ''}: {error.problems[0]}") from None
        cause = found[2]
        for value, words in _VALUES.items():
            cause = re.sub(value, words, cause)
        raise PrivateError(f"cannot be read at {name_line(file, int(found[1]))}: {cause}") from None


def content(value: Any) -> str:
    """A text as it is, or that of the file which it names."""
    if not isinstance(value, str):
        raise PrivateError('is not text; give the content, or a file as "@path"')
    return files.text(path) if (path := files.named(value)) else value


def _ssh_key(value: Any) -> str:
    value = content(value).strip() if isinstance(value, str) else value
    found = re.fullmatch(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]+={0,2})( [^\x00-\x1f]*)?", str(value))
    if not found or len(found[2]) % 4 or found[1].encode() not in base64.b64decode(found[2]):
        raise PrivateError('is not an SSH public key; give the one line of a .pub file, or that file as "@path"')
    return str(value)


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
SshKey = Annotated[str, Kind("public key or @file", _ssh_key, may_be_sealed=True)]
