"""Gives a value that has been through JSON the type that a function's return annotation names."""

import contextlib
import dataclasses
import datetime
import enum
import types
import typing
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._encode import is_model


def rebuild(value: Any, annotation: Any) -> Any:
    """Raises an error if the value does not fit a class that must be built. Plain values are unchanged."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if value is None or annotation is Any:
        return value
    if origin is typing.Annotated:
        return rebuild(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return _first_that_fits(value, arguments)
    kind = origin or annotation
    if not isinstance(kind, type):
        return value
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        return {name: rebuild(member, hints.get(name, Any)) for name, member in value.items()}
    if kind in (list, Sequence) and arguments and isinstance(value, list):
        return [rebuild(item, arguments[0]) for item in value]
    if kind in (dict, Mapping) and arguments and isinstance(value, dict):
        return {name: rebuild(member, arguments[1]) for name, member in value.items()}
    if issubclass(kind, tuple):
        return _tuple(value, kind, arguments)
    return _instance(value, kind)


def _first_that_fits(value: Any, choices: tuple[Any, ...]) -> Any:
    if type(value) in choices:
        return value
    for choice in choices:
        with contextlib.suppress(Exception):
            if (rebuilt := rebuild(value, choice)) is not value:
                return rebuilt
    return value


def _tuple(items: Any, kind: Any, arguments: tuple[Any, ...]) -> Any:
    if not isinstance(items, list):
        raise TypeError("a tuple is stored as a list")
    if hasattr(kind, "_fields"):
        hints = typing.get_type_hints(kind)
        return kind(*(rebuild(item, hints.get(name)) for item, name in zip(items, kind._fields, strict=True)))
    if not arguments or arguments[-1] is ...:
        arguments = (arguments[:1] or (Any,)) * len(items)
    return tuple(rebuild(item, each) for item, each in zip(items, arguments, strict=True))


def _instance(value: Any, kind: Any) -> Any:
    """The first value's fields were validated already, so no validator or __post_init__ runs again."""
    if is_model(kind):
        members = {"root": value} if kind.__pydantic_root_model__ else value
        hints = {name: field.annotation for name, field in kind.model_fields.items()}
        extras = members if kind.model_config.get("extra") == "allow" else {}
        return kind.model_construct(**_fields(members, dict.fromkeys(extras, Any) | hints))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        instance = object.__new__(kind)
        for name, member in _fields(value, {f.name: hints[f.name] for f in dataclasses.fields(kind)}).items():
            object.__setattr__(instance, name, member)
        return instance
    if issubclass(kind, datetime.date | datetime.time):
        return kind.fromisoformat(value)
    if issubclass(kind, enum.Enum) or (
        issubclass(kind, Decimal | UUID | PurePath) and isinstance(value, str)
    ):
        return kind(value)
    if issubclass(kind, dict | list) and kind not in (dict, list):
        raise TypeError(f"a plain value cannot be made into a {kind.__name__}")
    return value


def _fields(members: dict[str, Any], hints: dict[str, Any]) -> dict[str, Any]:
    if members.keys() != hints.keys():
        raise TypeError("the value has other fields than its annotation")
    return {name: rebuild(member, hints[name]) for name, member in members.items()}
