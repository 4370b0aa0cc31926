"""Stops duplicate writes. `Guard` protects functions, and the `django` and `sqlalchemy` modules an API."""

from ._attempt import Attempt, current_attempt
from ._errors import NotApplied, SettingsError, SidecarError, WriteRefused
from ._guard import Guard, Result

__all__ = [
    "Attempt",
    "Guard",
    "NotApplied",
    "Result",
    "SettingsError",
    "SidecarError",
    "WriteRefused",
    "current_attempt",
]
