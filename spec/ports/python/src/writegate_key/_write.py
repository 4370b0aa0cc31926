"""Steps 4 and 5 of the canonical form: drop nulls, and write by RFC 8785."""

import json

from ._read import Number, Value

# Without ensure_ascii, this escapes exactly what RFC 8785, 3.2.2.2 asks for.
_scalar = json.JSONEncoder(ensure_ascii=False).encode


def write(value: Value, *, keep_nulls: bool) -> bytes:
    parts: list[str] = []
    _append(parts, value, keep_nulls)
    return "".join(parts).encode()


def _append(parts: list[str], value: Value, keep_nulls: bool) -> None:
    match value:
        case dict():
            names = [name for name, member in value.items() if keep_nulls or member is not None]
            # RFC 8785, 3.2.3: by UTF-16 code units, where Python's own order is by code points.
            names.sort(key=lambda name: name.encode("utf-16-be"))
            parts.append("{")
            for index, name in enumerate(names):
                parts.append(f"{',' if index else ''}{_scalar(name)}:")
                _append(parts, value[name], keep_nulls)
            parts.append("}")
        case list():
            parts.append("[")
            for index, item in enumerate(value):
                parts.append("," if index else "")
                _append(parts, item, keep_nulls)
            parts.append("]")
        case Number():
            parts.append(value.text)
        case _:
            parts.append(_scalar(value))
