"""Answers `writegate conform -- python -m writegate_key.conform`, at the levels core and full."""

import base64
import json
import sys

from . import BodyError, Options, content_key


def answer(line: bytes) -> dict[str, str]:
    case = json.loads(line)
    options = case.get("options", {})
    options["invalid_json"] = options.pop("invalidJson", "reject")
    body = base64.b64decode(case["body"])
    content_type = case.get("contentType", "application/json")
    try:
        return {
            "key": content_key(case["operation"], case["resource"], body, content_type, Options(**options))
        }
    except BodyError as error:
        return {"error": error.reason}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        print(json.dumps(answer(line)), flush=True)
