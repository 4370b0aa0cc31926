"""A provider that ignores idempotency keys, so that its ledger shows every effect."""

import json
import os
import signal
from pathlib import Path


def die_at(step):
    """Kills this process, if the test has asked for one death at this step."""
    try:
        os.remove(f"die-{step}")
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def refund(order, cents, key, reference=None):
    die_at("before-effect")
    entry = {"id": f"re_{order}", "cents": cents, "attempt": key[:8], "reference": reference}
    with open("ledger", "a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    die_at("after-effect")
    return entry


def find_refund(reference):
    Path("ledger").touch()
    entries = map(json.loads, Path("ledger").read_text().splitlines())
    return next((entry for entry in entries if entry["reference"] == reference), None)
