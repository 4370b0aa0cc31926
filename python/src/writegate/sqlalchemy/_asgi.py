import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._receipt import HeldBody, is_success
from ._transaction import Database, RequestTransaction

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_HEADER = b"write-receipt"


class ReceiptMiddleware:
    """Commits each success of an ASGI app together with its receipt, and rolls any other answer back.

    `engine` is the Engine or AsyncEngine of the sessions that you pass to `join`.
    """

    def __init__(self, app: App, engine: Any, *, unguarded: Iterable[Any] = ()) -> None:
        self.app = app
        self._database = Database(engine, unguarded)
        self._app_waits_for_send = not _has_http_middleware(app)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = scope["headers"] if scope["type"] == "http" else ()
        receipt = next((value for name, value in headers if name.lower() == _HEADER), None)
        if not receipt:
            return await self.app(scope, receive, send)
        # The app does not see the header, so it cannot pass it on to a service that could commit it.
        # It gets no extensions either, since those send a body in ways that cannot be held back.
        hidden = [pair for pair in headers if pair[0].lower() != _HEADER]
        scope = {**scope, "headers": hidden, "extensions": {}}
        transaction = RequestTransaction(self._database, receipt.decode("latin-1"), scope["path"])
        exchange = _Exchange(transaction, send, self._database.is_async, self._app_waits_for_send)
        try:
            with transaction.as_current():
                await self.app(scope, receive, exchange.send)
            await exchange.commit_and_answer()
        finally:
            await exchange.close()


class _Exchange:
    """One request. Its success is held back until that has been committed."""

    def __init__(
        self, transaction: RequestTransaction, send: Send, is_async: bool, app_waits_for_send: bool
    ) -> None:
        self._transaction = transaction
        self._send = send
        self._app_waits_for_send = app_waits_for_send
        self._success: Message | None = None
        self._body = HeldBody()
        self._is_complete = False
        # A shared pool of threads could fill up with requests that wait for this request's connection.
        self._thread = None if is_async else ThreadPoolExecutor(1)

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start" and is_success(message["status"]):
            self._success = {**message, "headers": list(message.get("headers", ()))}
        elif self._success is None:
            await self._send(message)
        else:
            self._body.add(message.get("body", b""))
            self._is_complete = not message.get("more_body", False)
            # Background tasks run next, and should find the rows committed. But a dependency that commits
            # after its yield also runs later, so with changes still open the commit waits for the app's end.
            if (
                self._app_waits_for_send
                and self._is_complete
                and not self._transaction.has_uncommitted_writes()
            ):
                await self.commit_and_answer()

    async def commit_and_answer(self) -> None:
        start = self._success
        if start is None or not self._is_complete or self._transaction.is_committed:
            return
        headers = [
            (name.decode("latin-1"), value.decode(errors="replace")) for name, value in start["headers"]
        ]
        body = bytes(self._body)
        self._is_complete = False
        await self._run(lambda: self._transaction.commit(start["status"], headers, body))
        await self._send(start)
        await self._send({"type": "http.response.body", "body": body})

    async def close(self) -> None:
        try:
            if not self._transaction.is_committed:
                await asyncio.shield(self._run(self._transaction.close))
        finally:
            if self._thread:
                self._thread.shutdown(wait=False)

    def _run(self, work: Callable[[], None]) -> Awaitable[None]:
        """Runs blocking calls of SQLAlchemy without blocking the event loop."""
        if self._thread:
            return asyncio.wrap_future(self._thread.submit(contextvars.copy_context().run, work))
        # This import needs greenlet, which only users of an AsyncEngine have.
        from sqlalchemy.ext.asyncio import AsyncSession

        return AsyncSession().run_sync(lambda _: work())


def _has_http_middleware(app: object) -> bool:
    """Behind Starlette's @app.middleware("http"), the app still uses its session while its answer goes."""
    for _ in range(100):
        if hasattr(app, "dispatch_func"):
            return True
        app = getattr(app, "app", None)
    return False
