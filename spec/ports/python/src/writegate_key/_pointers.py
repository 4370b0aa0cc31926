"""Step 3 of the canonical form: `only` and `ignore`."""

import re
import unicodedata
from typing import TypeAlias

from ._read import Value

Pointer: TypeAlias = tuple[str, ...]

_VALID = re.compile(r"/(?:[^~]|~[01])*")


def parse_pointer(text: str, *, nfc: bool) -> Pointer:
    if not _VALID.fullmatch(text):
        raise ValueError(f"{text!r} is not a JSON pointer such as '/items/*/note'")
    if nfc:
        text = unicodedata.normalize("NFC", text)
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:])


def select(value: Value, *, only: list[Pointer], ignore: list[Pointer]) -> Value:
    """Remove from `value`, in place, what the pointers leave out, and return it."""
    _ignore(value, ignore)
    if _reaches(value, only):
        _keep_only(value, only)
    return value


def _ignore(value: Value, pointers: list[Pointer]) -> None:
    for step, child, rest in _children(value, pointers):
        if () in rest:
            _remove(value, step)
        else:
            _ignore(child, rest)


def _reaches(value: Value, pointers: list[Pointer]) -> bool:
    for _, child, rest in _children(value, pointers):
        if child is not None and (() in rest or _reaches(child, rest)):
            return True
    return False


def _keep_only(value: Value, pointers: list[Pointer]) -> None:
    for step, child, rest in _children(value, pointers):
        if () in rest:
            continue
        if rest and isinstance(child, dict | list):
            _keep_only(child, rest)
        else:
            _remove(value, step)


def _children(value: Value, pointers: list[Pointer]) -> list[tuple[str, Value, list[Pointer]]]:
    """Return each child's step, its value, and what is left of the pointers that lead to it."""
    if not pointers or not isinstance(value, dict | list):
        return []
    children = value if isinstance(value, dict) else {str(index): item for index, item in enumerate(value)}
    return [
        (step, child, [pointer[1:] for pointer in pointers if pointer[0] in (step, "*")])
        for step, child in children.items()
    ]


def _remove(parent: Value, step: str) -> None:
    if isinstance(parent, dict):
        del parent[step]
    elif isinstance(parent, list):
        parent[int(step)] = None
