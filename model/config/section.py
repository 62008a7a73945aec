"""The base of every config model, and the two ways to read one: strictly, or keeping what is sound.

Checks across keys run on the second reading. There a bad key raises Unreadable when it is touched, which ends
only the check that needs it. So one run reports every problem, and none that merely follows from another.
"""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from kubewright.model.config.values import Sealed, SealedError, nearest

SALVAGE = {"salvage": True}
BAD = object()


class Unreadable(Exception):
    """A check touched a key whose own problem has been reported."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=to_camel,
        hide_input_in_errors=True,
        defer_build=True,
    )
    # Keys whose mere presence means something, so that an empty one is not the same as none.
    switches: ClassVar[frozenset[str]] = frozenset()
    short_form: ClassVar[str | None] = None  # the JSON type that `expand` takes in place of a mapping
    hints: ClassVar[Mapping[str, str]] = {}  # for keys that people look for here
    indivisible: ClassVar[bool] = False  # in the cascade a nearer one replaces it, and is not merged into it

    @classmethod
    @cache
    def known_keys(cls) -> list[str]:
        """Its own first, then those that it inherits."""
        fields = sorted(cls.model_fields.items(), key=lambda each: each[0] not in cls.__annotations__)
        return [field.alias or name for name, field in fields]

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Spells out a short form, for the sections that have one."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Sealed):
            raise SealedError
        value = cls.expand(value)
        if not isinstance(value, Mapping):
            if info.context:
                return dict.fromkeys(cls.known_keys(), BAD)
            raise PydanticCustomError("section", "", {"keys": ", ".join(cls.known_keys()[:4])})
        known = cls.known_keys()
        given = {str(key): item for key, item in value.items() if item is not None or key in cls.switches}
        unknown = {
            str(key): None if key in cls.hints else nearest(str(key), known) for key in value if key not in known
        }
        if not info.context:
            return given | {key: Stray(guess, known, cls.hints.get(key)) for key, guess in unknown.items()}
        required = [field.alias for field in cls.model_fields.values() if field.is_required()]
        lost = dict.fromkeys(filter(None, [*required, *unknown.values()]), BAD)
        return lost | {key: item for key, item in given.items() if key in known}

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_going(cls, value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        try:
            return value if value is BAD else handler(value)
        except ValidationError:
            if info.context:
                return BAD
            raise

    @model_validator(mode="after")
    def _forget_bad(self) -> Self:
        return self.without_bad()

    def without_bad(self) -> Self:
        for name in [name for name, value in self.__dict__.items() if value is BAD]:
            del self.__dict__[name]
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in type(self).model_fields:
                raise Unreadable(name)
            return super().__getattr__(name)


class Stray:
    """Stands for an unknown key's value, which may be a secret, and carries what the message needs."""

    def __init__(self, guess: str | None, known: list[str], hint: str | None = None) -> None:
        self.guess, self.known, self.hint = guess, known, hint
