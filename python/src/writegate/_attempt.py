from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a guarded function."""

    request_id: str
    """The call's request id, or the one that was made for it."""
    effect_key: str
    """The idempotency key to pass to another system. All attempts of one call share it."""
    _is_lost: Callable[[], bool] = field(repr=False, compare=False)

    @property
    def lost(self) -> bool:
        """Whether the claim is lost, so that another worker may be let in. If so, make no further effect."""
        return self._is_lost()


running_attempt: ContextVar[Attempt] = ContextVar("writegate.attempt")


def current_attempt() -> Attempt:
    """Returns the attempt of the innermost guarded function that is running."""
    try:
        return running_attempt.get()
    except LookupError:
        raise RuntimeError(
            "current_attempt() works only inside a guarded function. Pass the attempt to any thread it starts"
        ) from None
