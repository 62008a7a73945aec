"""The kinds of single value in a stack file. Each reader takes what people type and returns one spelling.

A reader's ValueError finishes the sentence "key: value ...": what is wrong, a semicolon, the fix.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, GetJsonSchemaHandler, PlainValidator

T = TypeVar("T")


class Sealed(str):
    """A `secure:` value read from a file, where it cannot be decrypted."""


class SealedError(ValueError):
    """The value is needed to lay out the nodes, and is sealed."""


class PrivateError(ValueError):
    """The value may hold a secret, so the message does not repeat it."""


class Kind:
    """Gives a field its reader, and the name and JSON Schema under which the reference and editors show it."""

    def __init__(
        self,
        title: str,
        read: Callable[[Any], Any],
        *,
        may_be_sealed: bool = False,
        verbatim: bool = False,
        **schema: Any,
    ) -> None:
        self.read, self.may_be_sealed, self.verbatim = read, may_be_sealed, verbatim
        self.schema = {"title": title, "type": "string"} | schema

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, Sealed):
            return self.read(value.strip() if isinstance(value, str) and not self.verbatim else value)
        if self.may_be_sealed:
            return value
        raise SealedError

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return PlainValidator(self.__call__).__get_pydantic_core_schema__(Any, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return dict(self.schema)


class _OneOrMany:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Many = Annotated[tuple[T, ...], BeforeValidator(_as_list), _OneOrMany()]


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that a typing slip, or another spelling such as snake_case, most likely meant."""
    folded = {fold(each): each for each in known}
    close = get_close_matches(fold(word[:100]), folded, n=1, cutoff=0.7)
    return folded[close[0]] if close else None


def fold(word: str) -> str:
    return re.sub(r"[-_ ]", "", word).lower()


def text(value: Any) -> str:
    if isinstance(value, bool | float):
        raise ValueError("is not text; put it in quotes")
    if not isinstance(value, str | int):
        raise ValueError("is not text; give a single value")
    if value == "":
        raise ValueError("is empty; give a value, or remove the key")
    if "\0" in str(value):
        raise ValueError("holds a NUL character; remove it")
    return str(value)


def matching(title: str, pattern: str, problem: str, *, may_be_sealed: bool = False) -> Kind:
    def read(value: Any) -> str:
        if not re.fullmatch(pattern, text(value), re.ASCII):
            raise ValueError(problem)
        return str(value)

    return Kind(title, read, may_be_sealed=may_be_sealed, pattern=f"^(?:{pattern})$")


def short_name(most: int, problem: str) -> Kind:
    """A DNS label of at most so many characters."""
    fix = f"use up to {most} lower-case letters, digits and inner hyphens"
    return matching("name", rf"[a-z0-9](?:[a-z0-9-]{{0,{most - 2}}}[a-z0-9])?", f"{problem}; {fix}")


def whole(least: int, most: int) -> Kind:
    def read(value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,30}", value):
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
            raise ValueError(f"is not a whole number; give one from {least} to {most}")
        if not least <= value <= most:
            raise ValueError(f"is out of range; give a number from {least} to {most}")
        return int(value)

    return Kind(f"{least} to {most}", read, type="integer", minimum=least, maximum=most)


def choice(*words: str, also: Mapping[str, str] | None = None) -> Kind:
    spellings = {word: word for word in words} | dict(also or {})
    folded = {fold(spelling): word for spelling, word in spellings.items()}

    def read(value: Any) -> str:
        if isinstance(value, str) and fold(value) in folded:
            return folded[fold(value)]
        guess = nearest(value, words) if isinstance(value, str) else None
        raise ValueError(f"is not one of {', '.join(words)}; " + (f"did you mean {guess}?" if guess else "pick one"))

    return Kind(", ".join(words), read, enum=list(spellings))


def flag(value: Any) -> bool:
    # Pulumi hands yes, no, on and off over as text.
    if isinstance(value, bool | str) and str(value).lower() in {"true", "yes", "on", "false", "no", "off"}:
        return str(value).lower() in {"true", "yes", "on"}
    raise ValueError("is not true or false; write one of the two")


_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?)\s*([a-z/]*)")


def _amount(value: Any, units: Mapping[str, int | Fraction], what: str, example: str) -> Fraction:
    found = _AMOUNT.fullmatch(str(value).lower()) if isinstance(value, str | int | float) else None
    if found and not found[2] and "" not in units:
        raise ValueError(f"is ambiguous without a unit; write it like {example}")
    if not found or found[2] not in units:
        raise ValueError(f"is not {what}; write it like {example}")
    return Fraction(found[1]) * units[found[2]]


# Hypervisors count in powers of two, and so do people who write 4G for a machine.
_MIB = {
    letter + ending: Fraction(1024) ** power
    for power, letter in enumerate("kmgt", -1)
    for ending in ("", "i", "b", "ib")
}
_SIZE = r"^[0-9]+(\.[0-9]+)? *[KMGTkmgt][Ii]?[Bb]?$"


def _memory(value: Any) -> int:
    mib = round(_amount(value, _MIB, "a size", "4Gi or 4096Mi"))
    if not 128 <= mib <= 16 * 1024**2:
        raise ValueError("is out of range; give from 128Mi to 16Ti")
    return mib


def _disk(value: Any) -> int:
    gib = _amount(value, _MIB, "a size", "40Gi") / 1024
    if not 1 <= gib <= 1024**2:
        raise ValueError("is out of range; give from 1Gi to 1024Ti")
    if gib % 1:
        raise ValueError(f"is not a whole number of GiB; write {int(gib) + 1}Gi")
    return int(gib)


_MBIT = {
    letter + ending: factor
    for letter, factor in (("m", 1), ("g", 1000))
    for ending in ("bit", "bit/s", "bps")  # not "mb": that may be bytes
}


def _rate(value: Any) -> int:
    mbit = _amount(value, _MBIT, "a rate in bits", "100Mbit or 1Gbit")
    if not 1 <= mbit <= 1_000_000 or mbit % 1:
        raise ValueError("is out of range; give whole Mbit, from 1Mbit to 1000Gbit")
    return int(mbit)


def _duration(value: Any) -> int:
    units = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
    parts = re.split(r"(?<=[hms])\s*(?=[0-9])", value) if isinstance(value, str) else [value]
    seconds = round(sum(_amount(part, units, "a duration", "90s, 15m or 1h30m") for part in parts))
    if not 1 <= seconds <= 24 * 3600:
        raise ValueError("is out of range; give from 1s to 24h")
    return seconds


_VERSION = r"[vV]?((?:0|[1-9][0-9]{0,3})(?:\.(?:0|[1-9][0-9]{0,3})){2}(?:-(?:alpha|beta|rc)\.[0-9]{1,3})?)"


def _version(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise ValueError("was read as a number, and YAML turns 1.30 into 1.3; write all three parts, such as 1.30.2")
    found = re.fullmatch(_VERSION, value) if isinstance(value, str) else None
    if not found:
        raise ValueError("is not a full version; write all three parts, such as 1.30.2")
    return found[1]


def _chart_version(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError('was not read as text, and YAML turns 1.30 into 1.3; put it in quotes, such as "1.30.0"')
    if not re.fullmatch(r"v?[0-9][0-9A-Za-z.+_-]*", value) or re.search(r"\.[xX](\.|$)", value):
        raise ValueError("is not one exact version; name the one to install, such as 1.30.0")
    return value


def scalar(value: Any) -> str:
    """Text that YAML may have taken for something else, such as `true` as a label's value."""
    if isinstance(value, float):
        raise ValueError("was read as a number, and YAML turns 1.30 into 1.3; put it in quotes")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value == "" else text(value)


def _data(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise PrivateError("is not a mapping; write it as keys and values")
    return dict(plain(value))


def plain(value: Any) -> Any:
    """As JSON would return it, with sorted keys, so that a stored Plan equals a fresh one to the byte."""
    if isinstance(value, Mapping):
        return {str(key): plain(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
LABEL_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
TAG = r"[A-Za-z0-9_][A-Za-z0-9_+.-]*"
SCALAR_TYPES = ["string", "boolean", "integer"]

Text = Annotated[str, Kind("text", text, may_be_sealed=True)]
Scalar = Annotated[str, Kind("text", scalar, may_be_sealed=True, type=SCALAR_TYPES)]
Name = Annotated[str, short_name(63, "is not a valid name")]
Flag = Annotated[bool, Kind("true, false", flag, type="boolean")]
Memory = Annotated[int, Kind("size", _memory, pattern=_SIZE)]
DiskSize = Annotated[int, Kind("size", _disk, pattern=_SIZE)]
Rate = Annotated[int, Kind("rate", _rate)]
Duration = Annotated[int, Kind("duration", _duration, type=["string", "integer"])]
Version = Annotated[str, Kind("version", _version, pattern=f"^{_VERSION}$")]
ChartVersion = Annotated[str, Kind("version", _chart_version)]
Data = Annotated[dict[str, Any], Kind("mapping", _data, type="object")]
Storage = Annotated[
    str, matching("name", r"[A-Za-z][A-Za-z0-9._-]*", "is not a storage's name; write it like local-zfs")
]
