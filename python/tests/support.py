"""Real servers and processes for the tests, all on loopback."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = shlex.split(os.environ.get("WRITEGATE_COMMAND", "")) or ["node", str(ROOT / "dist/cli/main.js")]
PATIENCE = 120


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running(command, log, ready, stop=signal.SIGKILL, **options):
    """Runs a server until the block ends, and yields the match of `ready` in its log."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)

    def is_ready():
        assert process.poll() is None, log.read_text()
        return re.search(ready, log.read_text())

    try:
        yield until(is_ready)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


def lay_out(folder):
    """Puts the guide's files and the tests' own apps into a folder."""
    guide = (ROOT / "docs/python.md").read_text()
    for code, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", guide, re.DOTALL):
        (folder / name).write_text(code)
    for app in (Path(__file__).parent / "apps").glob("*.py"):
        (folder / app.name).write_text(app.read_text())
    return folder


def refunds_in(folder):
    ledger = folder / "ledger"
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []


def sidecar_of(guard):
    return guard.start()._launcher.ready_sidecar()._process


def node(script):
    """Runs a script that has Node's createGuard, and returns the JSON that it prints."""
    source = f"import {{ createGuard }} from {json.dumps((ROOT / 'dist/library.js').as_uri())};\n{script}"
    command = ["node", "--input-type=module", "--eval", source]
    return json.loads(subprocess.check_output(command, timeout=PATIENCE))
