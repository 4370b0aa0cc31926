"""A multipart body without its boundary, which clients change on a retry."""

import re

_PARAMETER = re.compile(r';([^;=]*)=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^;]*))', re.DOTALL)
_QUOTED_PAIR = re.compile(r"\\(.)", re.DOTALL)


def boundary_of(content_type: str) -> str:
    for parameter in _PARAMETER.finditer(content_type):
        name, quoted, bare = parameter.groups("")
        if name.strip(" \t").lower() == "boundary":
            return _QUOTED_PAIR.sub(r"\1", quoted) or bare.strip(" \t")
    return ""


def pieces(body: bytes, boundary: str) -> bytes:
    return b"".join(b"%d\n%b" % (len(piece), piece) for piece in body.split(f"--{boundary}".encode()))
