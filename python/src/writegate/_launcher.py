import os
import threading
import time
import weakref

from ._errors import SidecarError
from ._sidecar import Sidecar

_DRAIN_SECONDS = 60


class Launcher:
    """Keeps one live sidecar for a guard in each process, and starts another when that one has ended."""

    def __init__(self, opening: bytes) -> None:
        self._opening = opening
        # A relative store must stay the same file if the program changes its folder and the sidecar restarts.
        self._folder = os.getcwd()
        self._sidecar: Sidecar | None = None
        self._is_closed = False
        _launchers.add(self)

    def ready_sidecar(self) -> Sidecar | None:
        """Returns the sidecar if it can be used without waiting."""
        sidecar = self._sidecar
        is_ready = sidecar and sidecar.max_line_bytes and sidecar.is_alive and not self._is_closed
        return sidecar if is_ready else None

    def start(self) -> Sidecar:
        with _starting:
            if self._is_closed:
                raise SidecarError("the guard is closed, so the function did not run")
            if self._sidecar is None or not self._sidecar.is_alive:
                # uWSGI forks without running Python's hooks, so an inherited sidecar may first be seen here.
                self.disown_inherited()
                self._sidecar = Sidecar(self._opening, self._folder)
            sidecar = self._sidecar
        sidecar.wait_until_ready()
        return sidecar

    def close(self, *, drain: bool) -> None:
        with _starting:
            self._is_closed = True
        if sidecar := self._sidecar:
            deadline = time.monotonic() + _DRAIN_SECONDS
            while drain and sidecar.is_busy and time.monotonic() < deadline:
                time.sleep(0.01)
            sidecar.stop()

    def disown_inherited(self) -> None:
        if self._sidecar and self._sidecar.is_inherited:
            self._sidecar.close_inherited_pipes()
            _inherited.append(self._sidecar)
            self._sidecar = None


_launchers: weakref.WeakSet[Launcher] = weakref.WeakSet()
_inherited: list[Sidecar] = []
"""The parent's sidecars. Popen would warn of a running process if a child collected one of them."""
_starting = threading.RLock()
"""A fork waits for this lock, so that no child inherits pipes that it cannot find."""


def _after_fork_in_child() -> None:
    global _starting
    _starting = threading.RLock()
    for launcher in _launchers:
        launcher.disown_inherited()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _starting.acquire(),
        after_in_parent=lambda: _starting.release(),
        after_in_child=_after_fork_in_child,
    )
