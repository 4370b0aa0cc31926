import asyncio
import contextlib
import functools
import inspect
import json
import os
import queue
import weakref
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, ParamSpec, Self, TypeVar, cast

from ._attempt import Attempt
from ._call import Call, Duration, Name, Outcome, check_operation, once_message
from ._launcher import Launcher
from ._protect import NameSource, Protected
from ._sidecar import PROTOCOL, Message, line_of

P = ParamSpec("P")
R = TypeVar("R")
Path = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Result:
    value: Any
    """The function's value, after it has been through JSON."""
    replayed: bool
    """Whether the value is that of an earlier call, so that the function did not run now."""


class Guard:
    """Runs each write once. Make one guard for a program: threads, coroutines and forks can all use it.

    `store` is a file, or a Redis or Postgres URL, and `config` is a file of settings. Any other keyword is
    a setting, spelled as in that file. `journal` is a file that gets a line for each call.
    """

    def __init__(
        self,
        store: Path | None = None,
        *,
        config: Path | None = None,
        journal: Path | None = None,
        **settings: Any,
    ) -> None:
        if store is not None:
            settings["store"] = os.fspath(store)
        files = {name: os.fspath(path) for name, path in [("config", config), ("journal", journal)] if path}
        self._launcher = Launcher(
            line_of({"type": "open", "protocol": PROTOCOL, "settings": settings, **files})
        )
        weakref.finalize(self, self._launcher.close, drain=False)

    def once(
        self,
        operation: str,
        input: object,
        function: Callable[[Attempt], object],
        *,
        request_id: Name | None = None,
        caller: Name | None = None,
        check: Callable[[], object] | None = None,
        after: Duration | None = None,
    ) -> Result:
        """Calls `function`, unless this call is a duplicate. Raises what it raises, or WriteRefused.

        `request_id` is the same for each run of one job. `caller` is whom the write is for. `check` looks for
        the work of an attempt whose outcome is unknown, and returns its value or None. None counts as proof
        only once that attempt is `after` seconds old.
        """
        _check_functions(function, check)
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(check):
            raise TypeError("once cannot await an async function. Use aonce")
        message = once_message(operation, input, request_id, caller, check is not None, after)
        outcome = self._run(message, function, check, json.loads)
        return Result(outcome.value, outcome.matched_by is not None)

    async def aonce(
        self,
        operation: str,
        input: object,
        function: Callable[[Attempt], Awaitable[object]],
        *,
        request_id: Name | None = None,
        caller: Name | None = None,
        check: Callable[[], object] | None = None,
        after: Duration | None = None,
    ) -> Result:
        """Does what `once` does, for a function that returns an awaitable. `check` may return one too."""
        _check_functions(function, check)
        message = once_message(operation, input, request_id, caller, check is not None, after)
        outcome = await self._arun(message, function, check, json.loads)
        return Result(outcome.value, outcome.matched_by is not None)

    def protect(
        self,
        operation: str,
        *,
        ignore: Iterable[str] = (),
        request_id: NameSource = None,
        caller: NameSource = None,
        check: Callable[..., object] | None = None,
        after: Duration | None = None,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """Guards every call of a function, sync or async. Its input is the arguments, less `ignore`.

        `request_id`, `caller` and `check` may be callables that take the function's arguments. A repeat with
        the same request id returns the first value. A repeat that only has equal arguments raises
        WriteRefused, which carries that value.
        """
        check_operation(operation)

        def decorate(function: Callable[P, R]) -> Callable[P, R]:
            protected = Protected(function, operation, ignore, request_id, caller, check, after)

            @functools.wraps(function)
            def guarded(*args: P.args, **kwargs: P.kwargs) -> Any:
                message, look = protected.prepare(args, kwargs)
                outcome = self._run(message, lambda _: function(*args, **kwargs), look, protected.decode)
                return protected.value_of(outcome)

            @functools.wraps(function)
            async def aguarded(*args: P.args, **kwargs: P.kwargs) -> Any:
                message, look = protected.prepare(args, kwargs)
                outcome = await self._arun(
                    message, lambda _: function(*args, **kwargs), look, protected.decode
                )
                return protected.value_of(outcome)

            return cast(Callable[P, R], aguarded if inspect.iscoroutinefunction(function) else guarded)

        return decorate

    def start(self) -> Self:
        """Starts the sidecar now, to find a wrong setting early. Otherwise the first call starts it."""
        self._launcher.start()
        return self

    def close(self) -> None:
        """Gives other threads' calls a minute to finish, and stops the sidecar. So does exiting, at once."""
        self._launcher.close(drain=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(
        self,
        once: Message,
        function: Callable[[Attempt], object],
        check: Callable[[], object] | None,
        decode: Callable[[str], Any],
    ) -> Outcome:
        sidecar = self._launcher.ready_sidecar() or self._launcher.start()
        inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        with Call(sidecar, once, inbox.put, decode) as call:
            call.begin()
            while True:
                message = inbox.get()
                if message["type"] == "run":
                    with call.running(message) as attempt:
                        call.returned(function(attempt))
                elif message["type"] == "check" and check is not None:
                    with call.checking():
                        call.checked(check())
                else:
                    return call.end(message)

    async def _arun(
        self,
        once: Message,
        function: Callable[[Attempt], object],
        check: Callable[[], object] | None,
        decode: Callable[[str], Any],
    ) -> Outcome:
        sidecar = self._launcher.ready_sidecar() or await asyncio.to_thread(self._launcher.start)
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[Message] = asyncio.Queue()

        def deliver(message: Message) -> None:
            # The loop may have been closed, and that must not end the thread that serves all other calls.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(inbox.put_nowait, message)

        with Call(sidecar, once, deliver, decode) as call:
            call.begin()
            while True:
                message = await inbox.get()
                if message["type"] == "run":
                    with call.running(message) as attempt:
                        call.returned(await _awaited(function(attempt)))
                elif message["type"] == "check" and check is not None:
                    with call.checking():
                        call.checked(await _awaited(check()))
                else:
                    return call.end(message)


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _check_functions(function: object, check: object) -> None:
    """A function that fails when it is called would leave its write unknown, so mistakes are found first."""
    usage = "give a function that takes the attempt, such as lambda attempt: pay(41)"
    if (
        not callable(function)
        or inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
    ):
        raise TypeError(f"function: {usage}")
    # Reading a signature is slow, and a plain function with one parameter needs no closer look.
    if not (inspect.isfunction(function) and function.__code__.co_argcount == 1):
        try:
            with contextlib.suppress(ValueError):
                inspect.signature(function).bind(None)
        except TypeError:
            raise TypeError(f"function: {usage}") from None
    if check is not None and not callable(check):
        raise TypeError("check: give a function")
