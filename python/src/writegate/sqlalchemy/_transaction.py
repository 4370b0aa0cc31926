import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, event, text
from sqlalchemy.orm import Session, SessionTransaction

from .._receipt import RECEIPT_SQL, WROTE_NOTHING_SQL, asks_for_login, looks_like_write, receipt_values

AnySession = TypeVar("AnySession")

_SQL = text(RECEIPT_SQL.format_map({name: f":{name}" for name in ("receipt", "answer", "status", "headers")}))
_current: ContextVar["RequestTransaction | None"] = ContextVar("writegate.transaction", default=None)


def join(session: AnySession) -> AnySession:
    """Makes a session part of the request's transaction, and returns it. Call it before the session is used.

    The session's `commit()` then only releases a savepoint, and the middleware commits with the receipt.
    In a request without a Write-Receipt, this does nothing.
    """
    if transaction := _current.get():
        unscoped = session() if callable(session) else session
        transaction.join(getattr(unscoped, "sync_session", unscoped))  # type: ignore[arg-type]
    return session


class Database:
    """The engine that has the table of receipts, and the engines whose writes a retry may repeat."""

    def __init__(self, engine: Any, unguarded: Iterable[Any]) -> None:
        self.engine: Engine = getattr(engine, "sync_engine", engine)
        self.is_async = self.engine is not engine
        self.unguarded: list[Engine] = [getattr(each, "sync_engine", each) for each in unguarded]
        if not isinstance(self.engine, Engine):
            raise TypeError(f"engine: give an Engine or an AsyncEngine, not {type(engine).__name__}")
        if not event.contains(Engine, "before_cursor_execute", _watch_statement):
            event.listen(Engine, "before_cursor_execute", _watch_statement)


class RequestTransaction:
    """The one transaction of a request that has a receipt. Sessions work in savepoints inside it."""

    def __init__(self, database: Database, receipt: str, path: str) -> None:
        if (dialect := database.engine.dialect.name) != "postgresql":
            raise RuntimeError(f"receipts need Postgres, and the engine is for {dialect}")
        self._database = database
        self._receipt = receipt
        self._path = path
        self._connection: Connection | None = None
        self._sessions: list[Session] = []
        self._last_writer: SessionTransaction | None = None
        self._is_closed = False
        self.is_committed = False

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def join(self, session: Session) -> None:
        if self._is_closed or session in self._sessions:
            return
        if session.in_transaction():
            raise RuntimeError("join(session) must come before the session's first use in the request")
        own_bind = session.get_bind

        def get_bind(*args: Any, **kwargs: Any) -> Engine | Connection:
            bind = own_bind(*args, **kwargs)
            is_ours = isinstance(bind, Engine) and bind.pool is self._database.engine.pool
            if not is_ours or self.is_committed:
                return bind
            if bind is not self._database.engine:
                raise RuntimeError("give the middleware the session's own engine, with its execution options")
            return self._connection_for(session)

        session.get_bind = get_bind  # type: ignore[method-assign]
        session.join_transaction_mode = "create_savepoint"
        self._sessions.append(session)

    def has_uncommitted_writes(self) -> bool:
        """Whether a session holds changes that its owner has neither committed nor rolled back."""
        return any(
            session.new
            or session.deleted
            or any(session.is_modified(instance) for instance in session.dirty)
            or (self._last_writer is not None and session.get_transaction() is self._last_writer)
            for session in self._sessions
        )

    def commit(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        if self.has_uncommitted_writes():
            raise RuntimeError(
                "the app answered with a success, and left a session with changes that it has not committed. "
                "Commit or close the session inside writegate's middleware"
            )
        for session in self._sessions:
            _release_savepoint(session)
        connection = self._connect()
        if not (asks_for_login(self._path, status, headers) and connection.scalar(text(WROTE_NOTHING_SQL))):
            connection.execute(_SQL, receipt_values(self._receipt, status, headers, body))
        connection.commit()
        self.is_committed = True
        self.close()

    def close(self) -> None:
        """Rolls back whatever is not committed, and gives the connection back to its pool."""
        self._is_closed = True
        if self._connection is not None:
            self._connection.close()

    def watch(self, connection: Connection, statement: str) -> None:
        if self._is_closed or not looks_like_write(statement):
            return
        if connection is self._connection:
            self._last_writer = next(filter(None, (each.get_transaction() for each in self._sessions)), None)
        elif not any(connection.engine.pool is engine.pool for engine in self._database.unguarded):
            raise RuntimeError(
                "a request with a receipt wrote outside its transaction, where a retry would repeat the "
                "write. Pass the session to writegate.sqlalchemy.join. If a repeat does no harm, name the "
                "engine in the middleware's unguarded"
            )

    def _connection_for(self, session: Session) -> Connection:
        # Savepoints nest, so one session's rollback would undo what another had committed in the meantime.
        if any(other is not session and other.in_transaction() for other in self._sessions):
            raise RuntimeError(
                "two sessions are in use at once in a request with a receipt. Share one, or close the first"
            )
        return self._connect()

    def _connect(self) -> Connection:
        if self._is_closed:
            raise RuntimeError("this session's request has failed, and its transaction is rolled back")
        if self._connection is None:
            self._connection = self._database.engine.connect()
            self._connection.begin()
        return self._connection


def _release_savepoint(session: Session) -> None:
    """Ends a transaction that has only read. Its objects stay loaded, as a background task may need them."""
    if session.in_transaction():
        expires, session.expire_on_commit = session.expire_on_commit, False
        try:
            session.commit()
        finally:
            session.expire_on_commit = expires


def _watch_statement(connection: Connection, _cursor: object, statement: str, *_: object) -> None:
    if transaction := _current.get():
        transaction.watch(connection, statement)
