"""The guide's FastAPI app with more endpoints, and a second app on an AsyncEngine."""

import os
from typing import Annotated

import deaths
from fastapi import BackgroundTasks, Body, Depends, FastAPI, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse
from main import app, engine, get_session
from orders import Order
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from writegate.sqlalchemy import ReceiptMiddleware, join

Db = Annotated[Session, Depends(get_session)]


@app.middleware("http")
async def outer(request, call_next):
    return await call_next(request)


def save(session, item):
    order = Order(item=item)
    session.add(order)
    session.commit()
    return order.id


def see_other(id):
    response = RedirectResponse(f"/orders/{id}", 303)
    response.set_cookie("session", "cookie-secret")
    return response


@app.post("/form")
def form(item: Annotated[str, Form()], session: Db):
    return see_other(save(session, item))


@app.delete("/cancel/{item}", status_code=204)
def cancel(item: str, session: Db):
    save(session, item)


def committing_session():
    with Session(engine) as session:
        yield join(session)
        session.commit()


@app.post("/late/{status}/{item}")
def late(status: int, item: str, session: Annotated[Session, Depends(committing_session)]):
    session.add(Order(item=item))
    return JSONResponse({}, status)


@app.post("/edge/{case}/{item}")
def edge(case: str, item: str, request: Request, session: Db, tasks: BackgroundTasks):
    def stream():
        yield "a"
        save(session, item)
        if case == "broken-stream":
            raise RuntimeError("the stream failed")
        yield "b" * 500

    def copy_order():
        with Session(engine) as own:
            save(own, own.scalars(select(Order.item).filter_by(item=item)).one())

    if case == "nothing":
        return {"seen": request.headers.get("Write-Receipt")}
    if case == "guest":
        return RedirectResponse(f"/login?next={request.url}", 302)
    if case.endswith("stream"):
        return StreamingResponse(stream(), media_type="text/plain")
    save(session, item)
    if case in ("elsewhere", "overlap"):
        with Session(engine) as second:
            save(join(second) if case == "overlap" else second, item)
    if case == "undo":
        session.add(Order(item=item))
        session.flush()
        session.rollback()
    if case == "hook":
        tasks.add_task(copy_order)
    if case == "raise":
        raise RuntimeError("the endpoint failed")
    if case == "binary":
        return Response(b"\xff\0", media_type="image/png")
    return JSONResponse({}, int(case[:3]) if case[0].isdigit() else 200)


async_engine = create_async_engine(os.environ["SQLALCHEMY_URL"].replace("psycopg", "asyncpg"))
async_app = FastAPI()


@async_app.middleware("http")
async def inner(request, call_next):
    return await call_next(request)


async_app.add_middleware(ReceiptMiddleware, engine=async_engine)


async def get_async_session():
    async with AsyncSession(async_engine) as session:
        yield join(session)


AsyncDb = Annotated[AsyncSession, Depends(get_async_session)]


@async_app.post("/orders", status_code=201)
async def create_async(item: Annotated[str, Body(embed=True)], session: AsyncDb):
    return {"id": await session.run_sync(save, item)}


@async_app.post("/edge/{status}/{item}")
async def answer_async(status: int, item: str, session: AsyncDb):
    session.add(Order(item=item))
    await session.commit()
    return JSONResponse({}, status)


deaths.watch(engine)
deaths.watch(async_engine.sync_engine)
asgi = deaths.asgi(app)
async_asgi = deaths.asgi(async_app)
