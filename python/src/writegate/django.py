"""Exactly-once writes for a Django project on Postgres. Put `ReceiptMiddleware` first in MIDDLEWARE."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.http import HttpRequest, HttpResponseBase

from ._receipt import (
    RECEIPT_SQL,
    WROTE_NOTHING_SQL,
    HeldBody,
    asks_for_login,
    is_success,
    looks_like_write,
    receipt_values,
)

__all__ = ["ReceiptMiddleware"]

_SQL = RECEIPT_SQL.format_map({name: f"%({name})s" for name in ("receipt", "answer", "status", "headers")})


class ReceiptMiddleware:
    """Runs each request that has a Write-Receipt in one transaction.

    A success is committed together with its receipt. Any other answer is rolled back, because the gateway
    will tell the caller that nothing was applied.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._get_response = get_response
        self._alias: str = getattr(settings, "WRITEGATE_DATABASE", DEFAULT_DB_ALIAS)
        unguarded = list(getattr(settings, "WRITEGATE_UNGUARDED_DATABASES", ()))
        if strangers := {self._alias, *unguarded} - set(connections):
            raise ImproperlyConfigured(
                f"writegate's settings name {min(strangers)}, which is not in DATABASES"
            )
        self._read_only = [alias for alias in connections if alias not in (self._alias, *unguarded)]
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        receipt = _take_receipt(request)
        if not receipt:
            return self._get_response(request)
        if not self._is_async:
            return self._respond(request, receipt, self._get_response)
        # A transaction belongs to one thread. Django runs the queries of an async view on this same thread.
        return sync_to_async(self._respond)(request, receipt, async_to_sync(self._get_response))

    def _respond(
        self, request: HttpRequest, receipt: str, get_response: Callable[[HttpRequest], Any]
    ) -> HttpResponseBase:
        connection = connections[self._alias]
        if connection.vendor != "postgresql":
            raise ImproperlyConfigured(f"receipts need Postgres, and {self._alias} is {connection.vendor}")
        with transaction.atomic(self._alias), self._other_databases_read_only():
            response: HttpResponseBase = get_response(request)
            body = _body_of(response)
            if not is_success(response.status_code) or self._only_asks_for_login(request, response):
                transaction.set_rollback(True, self._alias)
                return response
            values = receipt_values(receipt, response.status_code, response.items(), body)
            # If the view has broken the transaction, this raises an error, so no success goes out.
            with connection.cursor() as cursor:
                cursor.execute(_SQL, values)
        return response

    @contextlib.contextmanager
    def _other_databases_read_only(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for alias in self._read_only:
                stack.enter_context(connections[alias].execute_wrapper(_refuse_write))
            yield

    def _only_asks_for_login(self, request: HttpRequest, response: HttpResponseBase) -> bool:
        if not asks_for_login(request.path, response.status_code, response.items()):
            return False
        with connections[self._alias].cursor() as cursor:
            cursor.execute(WROTE_NOTHING_SQL)
            return bool(cursor.fetchone()[0])


def _take_receipt(request: HttpRequest) -> str | None:
    """Removes the header, so that no view can pass it on to a second service, which could then commit it."""
    receipt: str | None = request.META.pop("HTTP_WRITE_RECEIPT", None)
    if receipt:
        vars(request).pop("headers", None)
        if scope := getattr(request, "scope", None):
            scope["headers"] = [pair for pair in scope["headers"] if pair[0].lower() != b"write-receipt"]
    return receipt


def _refuse_write(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    if looks_like_write(sql):
        raise ImproperlyConfigured(
            f"a request with a receipt wrote to the database {context['connection'].alias}, where a retry "
            "would repeat the write. If that does no harm, name it in WRITEGATE_UNGUARDED_DATABASES"
        )
    return execute(sql, params, many, context)


def _body_of(response: Any) -> bytes:
    """Reads a stream to its end, and puts it back for the server to send."""
    if not response.streaming:
        return bytes(response.content)
    held = HeldBody()

    async def read() -> None:
        async for chunk in response.streaming_content:
            held.add(chunk)

    async def again() -> AsyncIterator[bytes]:
        yield bytes(held)

    if response.is_async:
        async_to_sync(read)()
        response.streaming_content = again()
    else:
        for chunk in response.streaming_content:
            held.add(chunk)
        response.streaming_content = [bytes(held)]
    return bytes(held)
