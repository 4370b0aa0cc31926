"""Steps 1 and 2 of the canonical form: from bytes to a safe, normalised value."""

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

from ._number import canonical_number

MAX_DEPTH = 512
MAX_MARKS = 30

# The closing quote is optional, so that a string that never ends is scanned only once.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


@dataclass(frozen=True, slots=True)
class Number:
    """A number as text: a float would lose digits, and int() refuses more than 4300."""

    text: str


Value: TypeAlias = "dict[str, Value] | list[Value] | str | Number | bool | None"
# An object is a tuple of members until its names are known to differ.
_Parsed: TypeAlias = "tuple[tuple[str, _Parsed], ...] | list[_Parsed] | str | Number | bool | None"


class BodyError(ValueError):
    """A body that claims to be JSON has no key, and the gateway would refuse it for `reason`."""

    def __init__(self, reason: Literal["invalid_json", "body_too_deep"]) -> None:
        super().__init__(reason)
        self.reason = reason


class UnsafeError(Exception):
    """The JSON is well-formed, but has no safe canonical form."""


def read(body: bytes, *, nfc: bool, exact: bool) -> Value:
    # An error outranks unsafe JSON, so nothing is judged until all is parsed.
    return _normalize(_parse(body), nfc, exact)


def _parse(body: bytes) -> _Parsed:
    try:
        text = body.decode("utf-8-sig")
        if not _too_deep(text):
            parsed: _Parsed = json.loads(
                text, object_pairs_hook=tuple, parse_int=Number, parse_float=Number, parse_constant=_refuse
            )
            return parsed
    except ValueError as error:
        raise BodyError("invalid_json") from error
    raise BodyError("body_too_deep")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _too_deep(text: str) -> bool:
    """Asked before parsing, because the parser recurses."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += _STEP.get(token[0], 0)
        if depth > MAX_DEPTH:
            return True
    return False


def _normalize(value: _Parsed, nfc: bool, exact: bool) -> Value:
    # Every walk in this package uses loops. In Python 3.11 a comprehension is a second frame for each
    # level, and twice MAX_DEPTH is past the recursion limit.
    match value:
        case tuple():
            members: dict[str, Value] = {}
            for name, member in value:
                members[_text(name, nfc)] = _normalize(member, nfc, exact)
            if len(members) < len(value):
                raise UnsafeError("a repeated name")
            return members
        case list():
            items: list[Value] = []
            for item in value:
                items.append(_normalize(item, nfc, exact))
            return items
        case str():
            return _text(value, nfc)
        case Number():
            if (text := canonical_number(value.text, exact=exact)) is None:
                raise UnsafeError("a number beyond the range of a double")
            return Number(text)
        case _:
            return value


def _text(text: str, nfc: bool) -> str:
    if text.isascii():
        return text
    marks = 0
    for category in map(unicodedata.category, text):
        marks = marks + 1 if category.startswith("M") else 0
        if category == "Cs" or marks > MAX_MARKS:
            raise UnsafeError("a lone surrogate, or a long run of marks")
    return unicodedata.normalize("NFC", text) if nfc else text
