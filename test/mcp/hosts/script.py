"""What the Python hosts share: a scripted model, and the loop that takes orders from the test."""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable
from datetime import timedelta
from pathlib import Path

from mcp import ClientSession

TIMEOUT = 1


class Script:
    """One run of an agent. `seen` is the text that the model was shown for each of its calls."""

    def __init__(self, order: dict) -> None:
        self.target = order["target"]
        self.turns = list(order["turns"])
        self.hold = Path(order["hold"])
        self.retries = order.get("retries", False)
        self.recipe = order.get("recipe", False)
        self.seen: list[str] = []
        self.approvals: list[str] = []

    def next_calls(self, shown: list[str]) -> list[dict]:
        self.seen += shown
        while self.turns and self.turns[0] == "release":
            self.turns.pop(0)
            self.hold.unlink(missing_ok=True)
        tickets = re.findall(r"[0-9a-f]{44}", " ".join(self.seen)) or [""]
        return json.loads(json.dumps(self.turns.pop(0)).replace("TICKET", tickets[-1])) if self.turns else []


def serve(run: Callable[[Script], Awaitable[None]]) -> None:
    send_request = ClientSession.send_request

    async def patiently(self, request, result_type, request_read_timeout_seconds=None, *args, **kwargs):
        """Lets the host's own timeout strike only while the server holds calls, and not on a slow machine."""
        is_held = request.root.method == "tools/call" and script.hold.exists()
        timeout = request_read_timeout_seconds if is_held else timedelta(seconds=120)
        return await send_request(self, request, result_type, timeout, *args, **kwargs)

    ClientSession.send_request = patiently
    for line in sys.stdin:
        script = Script(json.loads(line))
        error = None
        try:
            asyncio.run(run(script))
        except Exception as failure:
            error = repr(failure)
        print(json.dumps({"seen": script.seen, "approvals": script.approvals, "error": error}), flush=True)
