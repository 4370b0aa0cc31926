"""Lets `writegate conform --level jcs` test rfc8785.

That library takes values, and leaves parsing to its caller. So the parser here does its part of
RFC 8785, 3.1: every number is a double, and a repeated name is an error.
"""

import base64
import json
import sys

import rfc8785


def unique(members: list[tuple[str, object]]) -> dict[str, object]:
    if len(by_name := dict(members)) < len(members):
        raise ValueError("a repeated name")
    return by_name


def answer(body: bytes) -> dict[str, str]:
    try:
        value = json.loads(body.decode(), parse_int=float, object_pairs_hook=unique)
        return {"canonical": rfc8785.dumps(value).decode()}
    except (ValueError, RecursionError) as error:
        return {"error": str(error)}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        print(json.dumps(answer(base64.b64decode(json.loads(line)["body"]))), flush=True)
