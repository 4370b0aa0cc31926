"""Exactly-once writes for an API that uses SQLAlchemy on Postgres.

FastAPI and Starlette add `ReceiptMiddleware`, and pass each session to `join`. Flask calls `init_app`.
"""

from ._asgi import ReceiptMiddleware
from ._transaction import join
from ._wsgi import WSGIReceiptMiddleware, init_app

__all__ = ["ReceiptMiddleware", "WSGIReceiptMiddleware", "init_app", "join"]
