"""What `Guard.protect` makes of a function's arguments and of its result."""

import functools
import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from ._call import Duration, Name, Outcome, once_message
from ._encode import encode_value
from ._errors import WriteRefused
from ._rebuild import rebuild
from ._sidecar import Message

NameSource = Name | Callable[..., Name | None] | None

_MAX_QUOTED = 2000


class Protected:
    """A decorated function, with its options checked against its signature."""

    def __init__(
        self,
        function: Callable[..., Any],
        operation: str,
        ignore: Iterable[str],
        request_id: NameSource,
        caller: NameSource,
        check: Callable[..., Any] | None,
        after: Duration | None,
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "protect: a generator returns before it has done its work. Guard a plain function"
            )
        if inspect.iscoroutinefunction(check) and not inspect.iscoroutinefunction(function):
            raise TypeError("check: a function that is not async cannot have an async check")
        self._function = function
        self._operation = operation
        self._signature = inspect.signature(function)
        self._ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
        parameters = self._signature.parameters
        self._keywords = next((name for name, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
        if not self._keywords and (strangers := self._ignored - parameters.keys()):
            raise TypeError(f"ignore: {operation} has no argument {min(strangers)}")
        self._request_id = self._reader("request_id", request_id)
        self._caller = self._reader("caller", caller)
        self._check = check and self._reader("check", check)
        self._after = after

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Message, Callable[[], Any] | None]:
        """Returns the message for a call with these arguments, and its check."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        input = {name: value for name, value in bound.arguments.items() if name not in self._ignored}
        if self._keywords in input:
            extra = {
                name: value for name, value in input.pop(self._keywords).items() if name not in self._ignored
            }
            if clash := extra.keys() & input.keys():
                raise TypeError(f"{min(clash)} is both a positional and a keyword argument")
            input |= extra
        request_id, caller = self._request_id(bound), self._caller(bound)
        message = once_message(self._operation, input, request_id, caller, bool(self._check), self._after)
        return message, self._check and functools.partial(self._check, bound)

    def decode(self, text: str) -> Any:
        return rebuild(json.loads(text), self._return_type)

    def value_of(self, outcome: Outcome) -> Any:
        """A repeat may be meant as a second write, so the caller must learn that none was made."""
        if outcome.matched_by in (None, "request-id"):
            return outcome.value
        quoted = json.dumps(json.loads(encode_value(outcome.value)), ensure_ascii=False)
        quoted = quoted if len(quoted) <= _MAX_QUOTED else quoted[:_MAX_QUOTED] + "…"
        raise WriteRefused(
            f"This call did not run, because {self._operation} was already done with the same arguments a "
            f"short while ago. That call returned: {quoted}. If that is what you wanted, use this result and "
            "do not call again. If you need it done twice, tell the user that the repeat was stopped.",
            reason="self_duplicate",
            id=outcome.value.get("id") if isinstance(outcome.value, dict) else None,
            value=outcome.value,
        )

    @functools.cached_property
    def _return_type(self) -> Any:
        """Only the return annotation is resolved, since the others may name types that are never imported."""
        holder = types.SimpleNamespace(__annotations__={"return": self._signature.return_annotation})
        try:
            return typing.get_type_hints(holder, inspect.unwrap(self._function).__globals__)["return"]
        except (NameError, AttributeError):
            return Any

    def _reader(self, option: str, source: object) -> Callable[[inspect.BoundArguments], Any]:
        """A callable option takes some of the function's arguments by name, or else all of them in order."""
        if not callable(source):
            return lambda _: source
        signature = inspect.signature(source)
        wanted = signature.parameters.values()
        known = self._signature.parameters
        if all(p.name in known and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in wanted):
            return lambda bound: source(**{p.name: bound.arguments[p.name] for p in wanted})
        if any(p.kind is p.VAR_KEYWORD for p in wanted) and not any(
            p.kind is p.VAR_POSITIONAL for p in wanted
        ):
            return lambda bound: source(**self._by_name(bound))
        try:
            placeholders = self._signature.bind_partial()
            placeholders.arguments.update({name: {} for name in known})
            signature.bind(*placeholders.args, **placeholders.kwargs)
        except TypeError:
            raise TypeError(f"{option}: its parameters must be among these: {', '.join(known)}") from None
        return lambda bound: source(*bound.args, **bound.kwargs)

    def _by_name(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        named = dict(bound.arguments)
        extra: dict[str, Any] = named.pop(self._keywords) if self._keywords else {}
        return named | extra
