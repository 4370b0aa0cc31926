"""One call's conversation with the sidecar. `Guard` drives it, with a thread or with a coroutine."""

import base64
import contextlib
import datetime
import inspect
import itertools
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from ._attempt import Attempt, running_attempt
from ._encode import Unencodable, encode_input, encode_value
from ._errors import NotApplied, SidecarError, WriteRefused
from ._sidecar import Message, Sidecar, line_of

Name = str | int | UUID
Duration = str | float | datetime.timedelta

_log = logging.getLogger("writegate")
_ticks = itertools.count(1)
"""Orders the starts of functions and the moments at which a NotApplied left one."""


@dataclass(frozen=True, slots=True)
class Outcome:
    value: Any
    matched_by: str | None = None
    """For a replay, `request-id` or `content`."""


def once_message(
    operation: str,
    input: object,
    request_id: Name | None,
    caller: Name | None,
    has_check: bool,
    after: Duration | None,
) -> Message:
    """Raises a TypeError for any mistake that could make two calls look like one."""
    check_operation(operation)
    message: Message = {"type": "once", "operation": operation}
    if isinstance(input, bytes | bytearray):
        message["bytes"] = base64.b64encode(input).decode()
    else:
        try:
            message["input"] = encode_input(input)
        except Unencodable as error:
            advice = "Pass plain values, such as an id. Under protect, you can also name it in ignore"
            raise TypeError(f"{error.describe('input')}. {advice}") from None
    if request_id is not None:
        message["requestId"] = _name("request_id", request_id)
    if caller is not None:
        message["caller"] = _name("caller", caller)
    if has_check:
        message["check"] = True
    if after is not None:
        message["after"] = after if isinstance(after, str) else _milliseconds(after)
    return message


def check_operation(operation: object) -> None:
    if not isinstance(operation, str) or not operation:
        raise TypeError('operation: give a name, as in once("refund", ...) or @guard.protect("refund")')


def _name(option: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, Name):
        raise TypeError(f"{option}: give a str, an int or a UUID, not {type(value).__name__}")
    return str(value)


def _milliseconds(duration: float | datetime.timedelta) -> int:
    return round(1000 * (duration.total_seconds() if isinstance(duration, datetime.timedelta) else duration))


class Call:
    """A context manager. Leaving it early, as a cancellation does, tells the sidecar how far it came."""

    def __init__(
        self,
        sidecar: Sidecar,
        once: Message,
        deliver: Callable[[Message], None],
        decode: Callable[[str], Any],
    ) -> None:
        self._sidecar = sidecar
        self._once = once
        self._deliver = deliver
        self._decode = decode
        self._has_started = False
        self._has_ended = False
        self._is_lost = False
        self._value: Any = None
        self._error: Exception | None = None
        self._check_error: Exception | None = None

    def __enter__(self) -> "Call":
        self._id = self._sidecar.open_call(self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        if not self._has_ended:
            self._send("threw", notApplied=not self._has_started)
        self._sidecar.forget_call(self._id)

    def begin(self) -> None:
        line = line_of({**self._once, "id": self._id})
        if len(line) > self._sidecar.max_line_bytes:
            raise ValueError(
                f"input: the call has {len(line)} bytes as JSON, and the limit is "
                f"{self._sidecar.max_line_bytes}. Pass a hash of the large part"
            )
        self._sidecar.send(line)

    @contextlib.contextmanager
    def running(self, run: Message) -> Iterator[Attempt]:
        """Surrounds the function. Its error is held back until the sidecar has recorded it."""
        if not self._sidecar.is_alive:
            raise self._sidecar_ended()
        attempt = Attempt(
            run["requestId"], run["effectKey"], lambda: self._is_lost or not self._sidecar.is_alive
        )
        token = running_attempt.set(attempt)
        started_at = next(_ticks)
        self._has_started = True
        try:
            yield attempt
        except Exception as error:
            self._error = error
            self._send("threw", notApplied=_frees_call(error, started_at))
        finally:
            running_attempt.reset(token)
        if self._sidecar.is_inherited:
            raise self._error or SidecarError(
                "a forked child left a guarded function, which its parent records"
            )

    def returned(self, value: object) -> None:
        """The value passes through JSON the first time too, so that it equals its replays."""
        self._value = _finished(value, "the function")
        try:
            text = encode_value(value)
            line = self._line_with_value("returned", text)
            self._value = self._decode(text)
        except Exception as error:
            self._send("returned")
            why = error.describe("value") if isinstance(error, Unencodable) else repr(error)
            _log.warning("%s is done, but a repeat cannot get its value (%s)", self._once["operation"], why)
        else:
            self._sidecar.send(line)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Surrounds the check. A check that fails shows nothing, and becomes the cause of the refusal."""
        try:
            yield
        except Exception as error:
            self._check_error = error
            self._send("checked")

    def checked(self, value: object) -> None:
        """An empty QuerySet or a count of 0 must not pass for the write, so doubtful values are errors."""
        text = encode_value(_finished(value, "the check"))
        if not value and text not in ("null", "false", "[]"):
            raise TypeError(f"the check returned {text}. Return None if there is no earlier attempt")
        self._sidecar.send(self._line_with_value("checked", text))

    def end(self, message: Message) -> Outcome:
        self._has_ended = True
        if self._error:
            raise self._error
        match message["type"]:
            case "done" if self._has_started:
                return Outcome(self._value)
            case "replayed":
                return Outcome(self._replayed(message["value"]), message["by"])
            case "refused":
                raise _refusal(message) from self._check_error
            case "error":
                raise (ValueError if message["kind"] == "call" else SidecarError)(message["message"])
        raise self._sidecar_ended()

    def _replayed(self, text: str) -> Any:
        try:
            return self._decode(text)
        except Exception:
            # A check, an operator's ruling or a worker in another language may have stored another shape.
            return json.loads(text)

    def _receive(self, message: Message) -> None:
        if message["type"] == "lost":
            self._is_lost = True
        elif message["type"] in ("run", "check", "done", "replayed", "refused", "error", "ended"):
            self._deliver(message)

    def _send(self, kind: str, **members: object) -> None:
        self._sidecar.send(line_of({"type": kind, "id": self._id, **members}))

    def _line_with_value(self, kind: str, text: str) -> bytes:
        line = line_of({"type": kind, "id": self._id, "value": text})
        if len(line) > self._sidecar.max_line_bytes:
            raise Unencodable(f"more than {self._sidecar.max_line_bytes} bytes in one message")
        return line

    def _sidecar_ended(self) -> SidecarError:
        what = "ran, but its outcome may not be recorded" if self._has_started else "did not run"
        return SidecarError(
            f"the sidecar ended during a call of {self._once['operation']}. The function {what}. Make the "
            "same call again. If its write is unknown by then, it needs a check, or an operator, to go on"
        )


def _finished(value: object, source: str) -> object:
    """A coroutine or a generator has not done its work yet, so it must not be recorded as a success."""
    if inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
        if inspect.iscoroutine(value):
            value.close()
        kind = type(value).__name__
        raise TypeError(f"{source} returned a {kind}, not a result. For async code, use aonce or async def")
    return value


def _frees_call(error: Exception, started_at: int) -> bool:
    """A NotApplied from an inner call frees nothing more, since this function may have done other work."""
    if not isinstance(error, NotApplied):
        return False
    is_own: bool = vars(error).get("_left_at", 0) < started_at
    vars(error)["_left_at"] = next(_ticks)
    return is_own


def _refusal(message: Message) -> WriteRefused:
    delay = message.get("retryAfterMs")
    return WriteRefused(
        message["message"].replace("requestId", "request_id").replace("throw NotApplied", "raise NotApplied"),
        reason=message["reason"],
        retryable=message["retryable"],
        retry_after=delay and delay / 1000,
        request_id=message.get("requestId"),
        id=message.get("resultId"),
    )
