from typing import Any


class NotApplied(Exception):
    """Raise this from a guarded function that has done nothing, so that its next call runs."""


class WriteRefused(Exception):
    """The guard did not call the function."""

    # The defaults let pickle and Celery rebuild the error from its message alone.
    def __init__(
        self,
        message: str,
        *,
        reason: str = "",
        retryable: bool = False,
        retry_after: float | None = None,
        request_id: str | None = None,
        id: Any = None,
        value: Any = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        """Why, such as `self_duplicate`, `in_progress` or `outcome_unknown`."""
        self.retryable = retryable
        """Whether the same call may get another answer after `retry_after` seconds."""
        self.retry_after = retry_after
        self.request_id = request_id
        """The request id of the caller's first write."""
        self.id = id
        """The `id` in the value of the first write."""
        self.value = value
        """The first write's value, if a decorated function was called again with equal arguments."""


class SidecarError(RuntimeError):
    """The sidecar could not start, or ended during a call. The message says whether the function ran."""


class SettingsError(ValueError):
    """A setting is wrong, or the store is unfit. The message names the fix, and no retry helps before it."""
