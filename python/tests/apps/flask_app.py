"""The guide's Flask app, with endpoints."""

import deaths
from flask import Response, redirect, request, stream_with_context
from orders import Order
from shop import app, db
from sqlalchemy.orm import Session


def save(item, session=db.session):
    order = Order(item=item)
    session.add(order)
    session.commit()
    return order.id


@app.post("/orders")
def create():
    return {"id": save(request.json["item"])}, 201


@app.post("/form")
def form():
    response = redirect(f"/orders/{save(request.form['item'])}")
    response.set_cookie("session", "cookie-secret")
    return response


@app.delete("/cancel/<item>")
def cancel(item):
    save(item)
    return "", 204


@app.post("/edge/<case>/<item>")
def edge(case, item):
    def stream():
        yield "a"
        save(item)
        if case == "broken-stream":
            raise RuntimeError("the stream failed")
        yield "b" * 500

    if case == "nothing":
        return {"seen": request.headers.get("Write-Receipt")}
    if case == "guest":
        return redirect(f"/login?next={request.path}")
    if case.endswith("stream"):
        return Response(stream_with_context(stream()), content_type="text/plain")
    save(item, Session(db.engine) if case == "elsewhere" else db.session)
    if case == "raise":
        raise RuntimeError("the view failed")
    if case == "binary":
        return Response(b"\xff\0", content_type="image/png")
    return {}, int(case[:3]) if case[0].isdigit() else 200


with app.app_context():
    deaths.watch(db.engine)
wsgi = deaths.wsgi(app)
