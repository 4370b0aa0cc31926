"""Turns inputs and values into JSON text, and refuses whatever would lose its state on the way."""

import base64
import dataclasses
import datetime
import enum
import functools
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

TYPE_MEMBER = "$python"
"""In an input, this member names a type that JSON lacks, so that no plain value has the same key."""

_MAX_DEPTH = 100
_EXACT_INTEGERS = 10**21
_to_text = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Unencodable(TypeError):
    """JSON cannot hold a value. `path` is filled in on the way out, so that a good value costs nothing."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.path: list[str | int] = []

    def describe(self, root: str) -> str:
        place = "".join(f"[{step!r}]" for step in self.path[::-1][:8])
        return f"{root}{place}: JSON cannot hold {self}"


def encode_input(value: object) -> str:
    """Plain values become the JSON that Node would make. Other types are marked with their names."""
    return _to_text(_plain(value, True, 0))


def encode_value(value: object) -> str:
    """Types that JSON lacks take their usual JSON form, such as a string for a Decimal."""
    return _to_text(_plain(value, False, 0))


def is_model(kind: object) -> bool:
    """Whether a class is a Pydantic model. The package does not import Pydantic."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_fields_set__")


def _plain(value: Any, marks: bool, depth: int) -> Any:
    kind = type(value)
    if kind is str or kind is bool or value is None or (kind is int and abs(value) < _EXACT_INTEGERS):
        return value
    if depth > _MAX_DEPTH:
        raise Unencodable(f"a cycle, or more than {_MAX_DEPTH} levels")
    if kind is dict:
        return _members(value, marks, depth)
    if isinstance(value, (list, tuple)):
        return _items(value, marks, depth)
    if isinstance(value, int):
        return {TYPE_MEMBER: "int", "value": str(value)} if marks and _would_round(value) else value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Unencodable(str(value))
        return value
    if isinstance(value, str):
        return value
    # A subclass of dict may hide values from items(), as Django's QueryDict does.
    if isinstance(value, Mapping) and not hasattr(value, "getlist"):
        return _members(value, marks, depth)
    if (fields := _fields_of(value)) is not None:
        members = _members(fields, marks, depth)
        if marks:
            return {TYPE_MEMBER: kind.__qualname__, **members}
        return members["root"] if getattr(kind, "__pydantic_root_model__", False) else members
    name, form = _scalar(value, marks)
    form = _plain(form, marks, depth + 1)
    return {TYPE_MEMBER: name, "value": form} if marks else form


def _members(mapping: Mapping[Any, Any], marks: bool, depth: int) -> dict[str, Any]:
    members = {}
    for name, member in mapping.items():
        if not isinstance(name, str):
            raise Unencodable(f"a key of type {type(name).__name__}")
        if marks and name == TYPE_MEMBER:
            raise Unencodable(f"the reserved key {TYPE_MEMBER}")
        try:
            members[name] = member if type(member) is str else _plain(member, marks, depth + 1)
        except Unencodable as error:
            error.path.append(name)
            raise
    return members


def _items(sequence: list[Any] | tuple[Any, ...], marks: bool, depth: int) -> list[Any]:
    items: list[Any] = []
    try:
        for item in sequence:
            items.append(_plain(item, marks, depth + 1))
    except Unencodable as error:
        error.path.append(len(items))
        raise
    return items


def _fields_of(value: Any) -> dict[str, Any] | None:
    """A model's own dump may mask, exclude or round its fields, so they are read directly."""
    if is_model(type(value)):
        if value.__pydantic_private__:
            raise Unencodable(f"the private attributes of {type(value).__name__}")
        return {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        for name in getattr(value, "__dict__", {}).keys() - fields.keys() - {"__orig_class__"}:
            if not isinstance(getattr(type(value), name, None), functools.cached_property):
                raise Unencodable(f"{type(value).__name__}.{name}, which is not one of its fields")
        return fields
    return None


def _scalar(value: Any, marks: bool) -> tuple[str, Any]:
    """Returns a type's name and the value's JSON form. In an input, equal values have the same form."""
    match value:
        case Decimal() if not value.is_finite():
            raise Unencodable(repr(value))
        case Decimal():
            return "Decimal", _without_trailing_zeros(value) if marks else str(value)
        case UUID():
            return "UUID", str(value)
        case datetime.datetime():
            is_aware = value.utcoffset() is not None
            return "datetime", (value.astimezone(datetime.UTC) if marks and is_aware else value).isoformat()
        case datetime.date():
            return "date", value.isoformat()
        case datetime.time() if value.tzinfo is None or value.utcoffset() is not None:
            return "time", value.isoformat()
        case enum.Enum():
            return type(value).__qualname__, value.value
        case PurePath():
            return "Path", str(value)
        case datetime.timedelta() if marks:
            return "timedelta", [value.days, value.seconds, value.microseconds]
        case bytes() | bytearray() if marks:
            return "bytes", base64.b64encode(value).decode()
    raise Unencodable(f"an instance of {type(value).__name__}")


def _without_trailing_zeros(number: Decimal) -> str:
    """Decimal.normalize would round to the precision of the current context."""
    sign, digits, exponent = number.as_tuple()
    kept = "".join(map(str, digits)).rstrip("0")
    return f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}" if kept else "0"


def _would_round(number: int) -> bool:
    """The content key reads a huge integer with 16 or 17 significant digits as a float."""
    return abs(number) >= _EXACT_INTEGERS and len(str(abs(number)).rstrip("0")) in (16, 17)
