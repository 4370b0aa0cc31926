"""What the middleware for Django and for SQLAlchemy share: how an answer becomes a receipt."""

import gzip
import json
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlsplit

RECEIPT_SQL = """SELECT writegate_receipt(
    CAST({receipt} AS text), CAST({answer} AS text), CAST({status} AS integer), CAST({headers} AS text)
) FROM pg_current_xact_id()"""
"""The FROM clause says that a success may write nothing. The middleware can say so, as it saw every write."""

WROTE_NOTHING_SQL = "SELECT pg_current_xact_id_if_assigned() IS NULL"

_LOGIN_PAGE = re.compile(r"/(log|sign)[-_]?in/?$")
_OF_LOGINS = re.compile(r"(log|sign)[-_]?(in|on)|auth|session", re.IGNORECASE)
_MAX_STORED_BYTES = 4 * 2**20
_MAX_HELD_BYTES = 64 * 2**20
_NEVER_STORED = frozenset({"set-cookie", "content-length", "content-encoding"})
_OF_THE_BODY = frozenset({"content-type", "content-disposition", "etag"})
_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_WRITE = re.compile(
    _COMMENTS + r"(?:with\b.*?\b(?<!for )(?<!key )(?:insert|update|delete|merge)"
    r"|insert|update|delete|merge|replace|truncate|call|do|create|alter|drop)\b",
    re.IGNORECASE | re.DOTALL,
)


def is_success(status: int) -> bool:
    """Whether `writegate_receipt` takes this status."""
    return 200 <= status < 300 or status in (302, 303)


def asks_for_login(path: str, status: int, headers: Iterable[tuple[str, str]]) -> bool:
    """Whether an answer sends its caller to a login page, with the request's own path as the way back.

    The gateway counts such a redirect as not applied. A receipt would overrule that, and the redirect would
    then answer the retry that follows the login. So it gets none, if the request has written nothing.
    """
    if status not in (302, 303) or path == "/" or _OF_LOGINS.search(path):
        return False
    location = urlsplit(next((value for name, value in headers if name.lower() == "location"), ""))
    ways_back = [value.partition("?")[0] for _, value in parse_qsl(location.query)]
    return bool(_LOGIN_PAGE.search(location.path)) and any(way.endswith(path) for way in ways_back)


def looks_like_write(sql: object) -> bool:
    """This guess misses a SELECT of a function that writes. It is used only to refuse or to wait."""
    return _WRITE.match(str(sql)) is not None


def receipt_values(
    receipt: str, status: int, headers: Iterable[tuple[str, str]], body: bytes
) -> dict[str, str | int | None]:
    """Returns the parameters of RECEIPT_SQL. A body that is too large, or is not text, is left out."""
    fields: dict[str, list[str]] = {}
    for name, value in headers:
        fields.setdefault(name.lower(), []).append(value)
    answer = _text_of(body, fields.get("content-encoding", []))
    left_out = _NEVER_STORED if answer is not None else _NEVER_STORED | _OF_THE_BODY
    kept = {name: values for name, values in fields.items() if name not in left_out}
    return {"receipt": receipt, "answer": answer, "status": status, "headers": json.dumps(kept)}


def _text_of(body: bytes, encodings: list[str]) -> str | None:
    if encodings not in ([], ["gzip"]) or len(body) > _MAX_STORED_BYTES:
        return None
    try:
        plain = gzip.decompress(body) if encodings else body
        return plain.decode() if len(plain) <= _MAX_STORED_BYTES and b"\0" not in plain else None
    except (OSError, EOFError, UnicodeDecodeError):
        return None


class HeldBody:
    """An answer's body, held back until the commit, because a stream's code may still write or fail."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def add(self, chunk: bytes) -> None:
        self._bytes += chunk
        if len(self._bytes) > _MAX_HELD_BYTES:
            raise RuntimeError(
                f"the answer to a write has more than {_MAX_HELD_BYTES} bytes, so the write is rolled back. "
                "Answer with a link to the content, or take this endpoint off the route with receipts"
            )

    def __bytes__(self) -> bytes:
        return bytes(self._bytes)
