"""Kills an API's worker at the step that the request's X-Die header names."""

import os
import signal
from contextvars import ContextVar

fatal_step = ContextVar("fatal_step", default=None)


def reach(step):
    if fatal_step.get() == step:
        os.kill(os.getpid(), signal.SIGKILL)


def reach_statement(when, sql):
    if "writegate_receipt" in sql:
        reach(f"{when}-receipt")
    elif sql.startswith("INSERT"):
        reach(f"{when}-effect")


def watch(engine):
    from sqlalchemy import event

    event.listen(engine, "before_cursor_execute", lambda _, __, sql, *___: reach_statement("before", sql))
    event.listen(engine, "after_cursor_execute", lambda _, __, sql, *___: reach_statement("after", sql))


def wsgi(app):
    def mortal(environ, start_response):
        fatal_step.set(environ.get("HTTP_X_DIE"))
        answer = app(environ, start_response)
        reach("before-answer")
        return answer

    return mortal


def asgi(app):
    async def mortal(scope, receive, send):
        fatal_step.set(dict(scope.get("headers", ())).get(b"x-die", b"").decode())

        async def send_or_die(message):
            reach("before-answer")
            await send(message)

        await app(scope, receive, send_or_die)

    return mortal
