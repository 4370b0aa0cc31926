from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sqlalchemy import Engine

from .._receipt import HeldBody, is_success
from ._transaction import Database, RequestTransaction, join


def init_app(app: Any, db: Any, *, unguarded: Iterable[Engine] = ()) -> None:
    """Gives receipts to a Flask app that uses Flask-SQLAlchemy. Call it after `db.init_app(app)`."""
    with app.app_context():
        app.wsgi_app = WSGIReceiptMiddleware(app.wsgi_app, db.engine, unguarded=unguarded)
    # Each session joins as it is made, because a stream or a nested app context gets a new one.
    make_session = db.session.registry.createfunc
    db.session.registry.createfunc = lambda: join(make_session())


class WSGIReceiptMiddleware:
    """Commits each success together with its receipt, and rolls any other answer back."""

    def __init__(self, app: WSGIApplication, engine: Engine, *, unguarded: Iterable[Engine] = ()) -> None:
        self._app = app
        self._database = Database(engine, unguarded)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # The app does not see the header, so it cannot pass it on to a service that could commit it.
        receipt = environ.pop("HTTP_WRITE_RECEIPT", None)
        if not receipt:
            return self._app(environ, start_response)
        path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        transaction = RequestTransaction(self._database, receipt, path)
        answer = _HeldAnswer()
        try:
            with transaction.as_current():
                answer.read(self._app(environ, answer.start))
                if is_success(status := int(answer.status[:3])):
                    transaction.commit(status, answer.headers, bytes(answer.body))
        except BaseException:
            with transaction.as_current():
                answer.close()
            raise
        finally:
            transaction.close()
        start_response(answer.status, answer.headers)
        return answer


class _HeldAnswer:
    """The server closes this after sending it, so an app's callbacks on close run after the commit."""

    def __init__(self) -> None:
        self.status = ""
        self.headers: list[tuple[str, str]] = []
        self.body = HeldBody()
        self._chunks: Iterable[bytes] = ()

    def start(self, status: str, headers: list[tuple[str, str]], _: object = None) -> Callable[[bytes], None]:
        self.status, self.headers = status, headers
        return self.body.add

    def read(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        for chunk in chunks:
            self.body.add(chunk)

    def __iter__(self) -> Iterator[bytes]:
        yield bytes(self.body)

    def close(self) -> None:
        if close := getattr(self._chunks, "close", None):
            close()
