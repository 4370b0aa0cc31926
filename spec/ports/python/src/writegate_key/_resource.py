"""The resource: one spelling for a request target."""

import re
from urllib.parse import quote, unquote_to_bytes

_ORIGIN = re.compile(r"\Ahttps?://[^/?]*/?", re.IGNORECASE | re.ASCII)
_BROKEN_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_ESCAPE_OR_NON_ASCII = re.compile(r"%..|[^\x00-\x7f]")
_END_OF_NAME = re.compile(r"=|\[|%5B")


def normalize_resource(target: str) -> str:
    target = _ORIGIN.sub("/", target)
    if _BROKEN_ESCAPE.search(target):
        return target
    # quote() leaves just the unreserved characters bare, and writes upper case.
    target = _ESCAPE_OR_NON_ASCII.sub(lambda found: quote(unquote_to_bytes(found[0]), safe=""), target)
    path, _, query = target.partition("?")
    if not query:
        return path
    parts = sorted(query.split("&"), key=lambda part: _END_OF_NAME.split(part, maxsplit=1)[0])
    return f"{path}?{'&'.join(parts)}"
