"""Readers for Helm's values files and for Kubernetes objects. No message repeats any of their values."""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any

from kubewright.model import files
from kubewright.model.config.problems import show
from kubewright.model.config.values import Kind, PrivateError, Sealed, SealedError, plain, text
from kubewright.model.errors import ConfigError
from kubewright.model.stack_file import _documents, _Reader
from kubewright.model.words import UNKNOWN

Object = dict[str, Any]
_BOOLEANS = {
    spelling: value
    for words, value in ((("y", "yes", "on"), True), (("n", "no", "off"), False))
    for word in words
    for spelling in (word, word.title(), word.upper())
}


class _HelmReader(_Reader):
    """Unlike Pulumi, Helm and kubectl take `yes` for true, and leave a date as it is."""

    def _scalar(self, event: Any) -> Any:
        if event.style or event.tag:
            return super()._scalar(event)
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", event.value):
            return event.value
        return _BOOLEANS[event.value] if event.value in _BOOLEANS else super()._scalar(event)

    def _mapping(self, depth: int) -> Any:
        if isinstance(read := super()._mapping(depth), Sealed):
            raise ConfigError(["holds a `secure:` value, which Pulumi decrypts only in the stack file; move it there"])
        return read


@lru_cache(maxsize=256)  # a config is parsed several times, and CRDs run to megabytes
def _read(content: str) -> list[Any]:
    try:
        return list(plain(_documents(content, _HelmReader)))
    except ConfigError as error:
        raise ValueError(f"cannot be used: {error.problems[0]}") from None


def _path(value: Any) -> str:
    return files.named(value) or text(value)


def _values_file(value: Any) -> dict[str, Any]:
    documents = _read(files.text(_path(value)))
    if len(documents) > 1 or not all(isinstance(each, dict) for each in documents):
        raise ValueError("is not one YAML mapping; write it as a chart's values.yaml")
    return dict(documents[0]) if documents else {}


def identify(manifest: Object) -> str:
    """Such as `Deployment.apps web/shop`. It stays the same when the API's version changes."""
    group, metadata = manifest["apiVersion"].rpartition("/")[0], manifest["metadata"]
    place = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    return f"{manifest['kind']}{group and '.' + group} {place}"


def _objects(document: Any) -> Iterator[Object]:
    if not isinstance(document, Mapping):
        raise ValueError("is not a Kubernetes object; give it `apiVersion`, `kind` and `metadata`")
    version, kind, metadata = (document.get(key) for key in ("apiVersion", "kind", "metadata"))
    name, namespace = (metadata.get(key) if isinstance(metadata, Mapping) else None for key in ("name", "namespace"))
    if any(isinstance(each, Sealed) for each in (version, kind, metadata, name, namespace)):
        raise SealedError
    if str(kind).endswith("List") and isinstance(items := document.get("items"), list):
        yield from (each for item in items for each in _objects(item))
        return
    if str(version).startswith("kustomize.config.k8s.io/"):
        raise ValueError("is a kustomization, which is not built; name its files, or what `kubectl kustomize` prints")
    if "sops" in document:
        raise ValueError("is encrypted with SOPS; give it under `inline`, with `pulumi config set --secret --path`")
    for key, value, pattern in (
        ("apiVersion", version, r"([a-z0-9][a-z0-9.-]*/)?[a-z][a-z0-9]*"),
        ("kind", kind, r"[A-Za-z][A-Za-z0-9-]*"),
        ("metadata.name", name, r"[^/%\x00-\x1f]{1,253}"),
        ("metadata.namespace", namespace or "default", r"[^/%\x00-\x1f]{1,63}"),
    ):
        if not (isinstance(value, str) and re.fullmatch(pattern, value)):
            raise ValueError(f"has no valid `{key}`; give each object its own `apiVersion`, `kind` and `metadata.name`")
    if (version, kind) == ("v1", "Secret"):
        _check_secret(document)
    yield dict(plain(document))


def _check_secret(secret: Mapping[str, Any]) -> None:
    """The API server would refuse these with a message that quotes the whole Secret."""
    for section in ("data", "stringData"):
        entries = secret.get(section) or {}
        if isinstance(entries, Sealed):
            continue
        if not isinstance(entries, Mapping):
            raise ValueError(f"is a Secret whose `{section}` is not a mapping; write it as keys and values")
        for key, value in entries.items():
            if not isinstance(value, str | None):
                raise ValueError(f"is a Secret whose {section}.{show(key)} is not text; put it in quotes")
            if section == "data" and value and value != UNKNOWN and not isinstance(value, Sealed):
                try:
                    base64.b64decode(re.sub(r"[\r\n]", "", value), validate=True)
                except (binascii.Error, ValueError):
                    raise ValueError(f"is a Secret whose data.{show(key)} is not base64; use `stringData`") from None


def _all_objects(documents: list[Any], where: str = "") -> Iterator[Object]:
    for number, document in enumerate(documents, 1):
        try:
            yield from _objects(document)
        except SealedError:
            raise
        except ValueError as error:
            which = f"has a document (number {number}) that " if len(documents) > 1 or where else ""
            raise ValueError(f"{which}{error}") from None


def _objects_file(value: Any) -> list[Object]:
    found: list[Object] = []
    path = _path(value)
    for file in files.under(path):
        try:
            found += _all_objects(_read(files.text(file)), file)
        except ValueError as error:
            raise ValueError(
                str(error) if file == path else f"has the file {json.dumps(file)}, which {error}"
            ) from None
    if not found:
        raise ValueError("holds no object; add one, or remove it from the list")
    return found


def _inline(value: Any) -> list[Object]:
    if files.named(value):
        raise ValueError("names a file; list it under `files`")
    try:
        return list(_all_objects(_read(value + "\n") if isinstance(value, str) else [value]))
    except SealedError:
        raise
    except ValueError as error:
        raise PrivateError(str(error)) from None


ValuesFile = Annotated[dict[str, Any], Kind("path", _values_file)]
ObjectsFile = Annotated[list[Object], Kind("path", _objects_file)]
InlineObjects = Annotated[list[Object], Kind("object", _inline, type=["object", "string"])]
