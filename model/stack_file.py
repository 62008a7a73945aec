"""Reads a stack file as Pulumi's CLI does, so that a file checked offline means the same in `pulumi up`.

PyYAML's own loader would not do: it takes `off` for false and 12:30 for 750, lets a repeated key win silently,
and expands aliases without limit. So values are built here from its parser's events.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import yaml

from kubewright.model.config.values import Sealed, nearest
from kubewright.model.errors import ConfigError
from kubewright.model.files import Folder, reading

MAX_CHARACTERS = 4_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 64
_FILE_KEYS = ("config", "encryptionsalt", "secretsprovider", "encryptedkey", "environment")
_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
} | {"": None, "~": None}
_TIME = re.compile(
    r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})"
    r"(?:(?:[Tt](?=.*(?:Z|[-+]..:..)$)| (?=[0-9:.]*$))"  # after a T there must be a zone, and after a space none
    r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(\.[0-9]{1,9})?(?:Z|([-+][0-9]{2}):([0-9]{2}))?)?"
)
_DOCUMENTS = ("patches", "cloudInit")  # these take YAML as text too

Place = tuple[str | int, ...]


class Respelt(NamedTuple):
    """A value that is read as something which is spelled otherwise."""

    place: Place  # from the section's name down
    typed: str
    read: int | float | str | None
    is_key: bool


class TypedConfig(dict[str, Any]):
    """A stack's config, with what its file's text has otherwise, and the folder of the files that it names."""

    def __init__(self, config: Mapping[str, Any], respelt: list[Respelt], folder: Folder | None = None) -> None:
        super().__init__(config)
        self.respelt, self.folder = respelt, folder


def beside(config: Mapping[str, Any]) -> AbstractContextManager[None]:
    """While this lasts, the files that the config names can be read."""
    return reading(config.folder if isinstance(config, TypedConfig) else None)


def read_stack_file(text: str, project: str = "kubewright", may_be_empty: bool = False) -> dict[str, Any]:
    """The file's `config`, by full key. Keys without a namespace belong to `project`; secrets come back Sealed."""
    documents = _documents(text, _FileReader)
    if len(documents) > 1:
        raise ConfigError(["the file holds several YAML documents, and Pulumi reads the first only; remove the `---`"])
    top = documents[0] if documents and isinstance(documents[0], dict) else {}
    problems = [
        f"{_quoted(key)}: is outside `config:`, where it is never read; indent it under `config:`"
        for key in top
        if key not in _FILE_KEYS and (":" in key or key in ("cluster", "network", "pools", "addons", "rollout"))
    ]
    if may_be_empty and top.keys() <= set(_FILE_KEYS) and top.get("config") is None:
        return {}
    if not isinstance(top.get("config"), dict):
        slip = next((key for key in top if key != "config" and nearest(key, ["config"])), None)
        fix = f"rename {_quoted(slip)}" if slip else "a stack file has `config:`, with `kubewright:cluster:` under it"
        raise ConfigError([f"config: is missing or is not a mapping; {fix}", *problems])
    config: dict[str, Any] = {}
    for key, value in top["config"].items():
        full = key.replace(":config:", ":", 1) if ":" in key else f"{project}:{key}"
        if full in config:
            problems.append(f"{_quoted(full)}: is set twice, with and without its namespace; merge the two")
        config[full] = "" if value is None else value
    if problems:
        raise ConfigError(problems)
    return config


def read_documents(text: str) -> list[Any]:
    """Every YAML document in the text that is not empty."""
    return _documents(text, _Reader)


def _documents(text: str, kind: "type[_Reader]") -> list[Any]:
    if len(text) > MAX_CHARACTERS:
        raise ConfigError([f"the file is longer than {MAX_CHARACTERS:,} characters; is it a stack file?"])
    try:
        reader = kind(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        starts = (each for each in reader.events if isinstance(each, yaml.DocumentStartEvent))
        documents = [reader.value(next(reader.events), 0) for _ in starts]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        start = f" from line {error.context_mark.line + 1} on" if error.context_mark else ""
        fix = _slip(text.split("\n")[: line + 1]) or f"check the indentation, quotes and brackets{start}"
        raise ConfigError([f"line {line + 1}: is not valid YAML ({error.problem}); {fix}"]) from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigError(["the file holds control characters; save it as plain UTF-8 text"]) from None
    if reader.problems:
        raise ConfigError(reader.problems)
    return [document for document in documents if document is not None]


def _slip(lines: list[str]) -> str | None:
    """What an editor or a paste did, where that explains an error on the last of these lines."""
    if "\t" in lines[-1]:
        return "indent with spaces, not tabs"
    if lines[-1].lstrip().startswith("```"):
        return "remove the lines of Markdown's code fence"
    pasted = [number for number, line in enumerate(lines, 1) if "\xa0" in line.partition("#")[0]]
    return f"line {pasted[-1]} has a non-breaking space: type a plain one" if pasted else None


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[!-~]{1,80}", key) else json.dumps(key[:80])


def _problem(event: Any, text: str) -> str:
    return f"line {event.start_mark.line + 1}: {text}"


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.problems: list[str] = []
        self.size = 0  # as if every alias were written out
        self.deepest = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                name = _quoted(str(event.anchor))
                raise ConfigError([_problem(event, f"*{name} has no finished anchor above it; define it, or quote it")])
            value, size, height = self.anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        size, deepest, self.deepest = self.size, self.deepest, depth
        self._count(event, 1 + len(getattr(event, "value", "")) // 100, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > MAX_VALUES:
            raise ConfigError([_problem(event, f"the file expands to over {MAX_VALUES:,} values; use fewer aliases")])
        if depth > MAX_DEPTH:
            raise ConfigError([_problem(event, f"values are nested over {MAX_DEPTH} deep; flatten them")])

    def _mapping(self, depth: int) -> Any:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[Any, int] = {}
        for event in self._children():
            key, value = self.value(event, depth + 1), self.value(next(self.events), depth + 1)
            if isinstance(key, dict | list):
                raise ConfigError([_problem(event, "a key is a list or mapping; fill in any {{ template }} first")])
            merging = key == "<<" and not getattr(event, "style", None)
            name = key if isinstance(key, str) else json.dumps(key)
            if name in lines:
                again = f"{_quoted(name)} is a duplicate key, first set on line {lines[name]}; keep one of the two"
                self.problems.append(_problem(event, again))
            lines[name] = event.start_mark.line + 1
            if not merging:
                own[name] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise ConfigError([_problem(event, "`<<` is not followed by a mapping; give it an alias of one")])
                merged = source | merged
        if own.keys() == {"secure"} and isinstance(own["secure"], str):
            return Sealed(f"[secret {hashlib.sha256(own['secure'].encode()).hexdigest()[:8]}]")
        return merged | own

    def _scalar(self, event: Any) -> Any:
        text: str = event.value
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "!", "str", "int", "float", "bool", "null"):
            self.problems.append(_problem(event, f"the tag {_quoted(tag)} means nothing to Pulumi; write the value"))
        if tag == "str" or (event.style and not tag):
            return text
        if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
            self.problems.append(_problem(event, f"{text} is a number that Pulumi cannot store; put it in quotes"))
        if re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])", text):
            self.problems.append(_problem(event, f"Pulumi turns {text} into a time of day; put it in quotes"))
        return _WORDS[text] if text in _WORDS else _number(text)


class _FileReader(_Reader):
    """Pulumi also turns times into Go's spelling of them, which it does not do inside a text."""

    def _scalar(self, event: Any) -> Any:
        read = super()._scalar(event)
        if not event.style and not event.tag and (found := _TIME.fullmatch(event.value)):
            year, month, day, hour, minute, second = (int(each or 0) for each in found.groups()[:6])
            fraction = (found[7] or "").rstrip("0").rstrip(".")
            zone = f"{found[8]}{found[9]} {found[8]}{found[9]}" if found[8] else "+0000 UTC"
            with suppress(ValueError):
                return f"{datetime(year, month, day, hour, minute, second)}{fraction} {zone}"
        return read


class _Mark(str):
    """Stands for a respelt value. Its text is what it would be as a key."""

    typed: str
    read: Any


class _MarkingReader(_FileReader):
    def _scalar(self, event: Any) -> Any:
        read = super()._scalar(event)
        spelled = read if isinstance(read, str) else json.dumps(read)
        if event.value in (spelled, "", "~") or (type(read) is float and event.value == f"{Decimal(spelled):f}"):
            return read
        mark = _Mark(spelled)
        mark.typed, mark.read = event.value, read
        return mark


def respellings(text: str) -> list[Respelt]:
    """Those of a stack file, in any namespace. What else is wrong with the file is for `read_stack_file` to say."""
    top = _marked(text)
    config = top.get("config") if isinstance(top, dict) else None
    sections = config.items() if isinstance(config, dict) else ()
    return [found for key, value in sections for found in _respelt(value, (key.rpartition(":")[2],))]


def _marked(text: str) -> Any:
    with suppress(yaml.YAMLError, UnicodeError, ConfigError):
        reader = _MarkingReader(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        for event in reader.events:
            if isinstance(event, yaml.DocumentStartEvent):
                return reader.value(next(reader.events), 0)
    return None


def _respelt(value: Any, place: Place, pasted: bool = False) -> Iterator[Respelt]:
    if isinstance(value, _Mark):
        yield Respelt(place, value.typed, value.read, is_key=False)
    elif isinstance(value, dict):
        for key, each in value.items():
            if isinstance(key, _Mark):
                yield Respelt((*place, str(key)), key.typed, key.read, is_key=True)
            yield from _respelt(each, (*place, str(key)), pasted)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _respelt(each, (*place, index), pasted)
    elif type(value) is str and not pasted and "values" not in place:  # and so not Sealed
        name = next(part for part in reversed(place) if isinstance(part, str))
        if name in _DOCUMENTS and isinstance(document := _marked(value), dict):
            yield from _respelt(document, place, pasted=True)


def _number(text: str) -> int | float | str:
    """Go's rules: 010 is 8, 1_000 and 1e3 are 1000, and 1.0 reaches the program as 1."""
    if not re.match(r"[-+.0-9]", text) or len(text) > 300:
        return text
    digits = text.replace("_", "")
    if re.fullmatch(r"[-+]?0[0-7]+", digits):
        return int(digits, 8)
    if re.fullmatch(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]{0,17})", digits):
        return int(digits, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", digits):
        number = float(digits)
        if abs(number) == float("inf"):
            return text
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text
