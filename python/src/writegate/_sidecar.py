"""One `writegate sidecar` process, and the lines to and from it. The protocol is in spec/sidecar.md."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from ._errors import SettingsError, SidecarError

PROTOCOL = 1
Message = dict[str, Any]

_START_SECONDS = 60
_STOP_SECONDS = 15
_ENDINGS = frozenset({"done", "replayed", "refused", "error"})
_to_text = json.JSONEncoder(separators=(",", ":")).encode


def line_of(message: Message) -> bytes:
    return (_to_text(message) + "\n").encode()


class Sidecar:
    """A child process that all threads share. A thread of its own reads the messages and hands them out."""

    def __init__(self, opening: bytes, folder: str) -> None:
        command = _command()
        try:
            # A session of its own keeps a signal to the terminal's process group from reaching the sidecar.
            self._process = subprocess.Popen(
                [*command, "sidecar"],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise SidecarError(f"cannot start {command[0]}: {error}") from error
        # Unbuffered pipes have no locks, so a forked child can always close them.
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)
        self._owner = os.getpid()
        self._write_lock = threading.Lock()
        self._is_line_torn = False
        self._ids = itertools.count(1)
        self._calls: dict[int, Callable[[Message], None]] = {}
        self._started = threading.Event()
        self._failure: Exception | None = None
        self._has_ended = False
        self.max_line_bytes = 0
        """The limit that the sidecar announced. It is 0 until the sidecar is ready."""
        threading.Thread(target=self._read, name="writegate", daemon=True).start()
        self.send(opening)

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._owner

    @property
    def is_alive(self) -> bool:
        return not self._has_ended and not self.is_inherited

    @property
    def is_busy(self) -> bool:
        return self.is_alive and bool(self._calls)

    def wait_until_ready(self) -> None:
        if not self.max_line_bytes and not self._started.wait(_START_SECONDS):
            self._failure = SidecarError(f"the sidecar did not start within {_START_SECONDS} seconds")
            self._process.kill()
        if self._failure:
            raise type(self._failure)(*self._failure.args)

    def open_call(self, deliver: Callable[[Message], None]) -> int:
        """`deliver` gets the call's messages on the reader's thread, or `ended` if the sidecar dies."""
        call_id = next(self._ids)
        self._calls[call_id] = deliver
        if self._has_ended:
            deliver({"type": "ended"})
        return call_id

    def forget_call(self, call_id: int) -> None:
        self._calls.pop(call_id, None)

    def send(self, line: bytes) -> None:
        """A failed write raises nothing, because the reader tells every open call that the sidecar ended."""
        if self.is_inherited:
            return
        with self._write_lock, contextlib.suppress(OSError, ValueError):
            # A KeyboardInterrupt can leave half a line in the pipe, which must not spoil the next one.
            rest = memoryview(b"\n" + line if self._is_line_torn else line)
            self._is_line_torn = True
            while rest:
                rest = rest[self._input.write(rest) :]
            self._is_line_torn = False

    def stop(self) -> None:
        """Ends the sidecar's input, and waits while it saves the last outcomes."""
        if self.is_inherited:
            return
        with self._write_lock:
            self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)

    def close_inherited_pipes(self) -> None:
        """While a forked child holds the pipes, the sidecar cannot notice that the parent has died."""
        self._input.close()
        self._output.close()

    def _read(self) -> None:
        try:
            for line in self._lines():
                # A wrapper around the command, such as a version manager, may print lines of its own.
                if line.startswith(b'{"'):
                    self._receive(json.loads(line.decode()))
        finally:
            self._end()

    def _lines(self) -> Iterator[bytes]:
        pieces: list[bytes] = []
        while chunk := self._output.read(65536):
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0] = b"".join([*pieces, lines[0]])
                pieces.clear()
                yield from lines
            pieces.append(rest)

    def _receive(self, message: Message) -> None:
        kind = message.get("type")
        if "id" in message:
            call_id = message["id"]
            if deliver := self._calls.pop(call_id, None) if kind in _ENDINGS else self._calls.get(call_id):
                deliver(message)
        elif self._started.is_set():
            return
        elif kind == "ready" and message.get("protocol") == PROTOCOL:
            self.max_line_bytes = message["maxLineBytes"]
            self._started.set()
        elif message.get("kind") in ("settings", "store"):
            advice = message["message"].replace("storeMayForget: true", "storeMayForget=True")
            self._fail_to_start(SettingsError(advice))
        else:
            other = f"the sidecar is of another version, and does not speak protocol {PROTOCOL}"
            self._fail_to_start(SidecarError(message["message"] if kind == "error" else other))

    def _fail_to_start(self, failure: Exception) -> None:
        self._failure = failure
        self._has_ended = True
        self._started.set()
        self.stop()

    def _end(self) -> None:
        self._has_ended = True
        for call_id in list(self._calls):
            if deliver := self._calls.pop(call_id, None):
                deliver({"type": "ended"})
        self.stop()
        self._output.close()
        if not self._started.is_set():
            self._fail_to_start(
                SidecarError(
                    f"`writegate sidecar` ended at its start, with status {self._process.returncode}. "
                    "It needs version 0.4 or later of the writegate command, and Node 20.19 or later. "
                    "Standard error may say more"
                )
            )


def _command() -> list[str]:
    """WRITEGATE_COMMAND is a program's path, or a command line such as `npx writegate`."""
    given = os.environ.get("WRITEGATE_COMMAND", "").strip()
    program, *arguments = [given] if os.path.isfile(given) else shlex.split(given or "writegate")
    found = shutil.which(program)
    if found is None:
        missing = f"WRITEGATE_COMMAND names {program}, which is no program"
        raise SidecarError(
            f"{missing if given else 'the writegate command is not on the PATH'}. Install writegate's npm "
            "package, and put its command on the PATH or in WRITEGATE_COMMAND. See docs/python.md"
        )
    return [os.path.abspath(found), *arguments]
