import asyncio
import dataclasses
import inspect
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID, uuid4

import pydantic
import pytest

import writegate


@dataclasses.dataclass(frozen=True)
class Line:
    price: Decimal
    at: datetime


class Invoice(pydantic.BaseModel):
    id: UUID = pydantic.Field(alias="invoiceId")
    lines: list[Line]


class Pair(NamedTuple):
    id: UUID
    count: int


LINE = Line(Decimal("1.10"), datetime(2026, 1, 1, tzinfo=UTC))


def test_a_repeat_by_content_is_refused_with_the_first_value(guard, name):
    def plain(order: int, cents: int = 500, *, reason: str = "", **more) -> dict:
        """Refunds."""
        return {"id": order}

    refund = guard.protect(name, ignore=["reason", "trace"])(plain)
    assert (inspect.signature(refund), refund.__doc__) == (inspect.signature(plain), "Refunds.")
    assert refund(41, reason="late", trace=1) == {"id": 41}
    with pytest.raises(writegate.WriteRefused, match=r'did not run.*\{"id": 41\}') as refusal:
        refund(cents=500, order=41, reason="it was late", trace=2)
    assert (refusal.value.reason, refusal.value.value) == ("self_duplicate", {"id": 41})
    assert refund(41, 600) == refund(41, currency="eur") == {"id": 41}


@pytest.mark.parametrize(
    "source",
    [
        lambda order: order,
        lambda user, order: order,
        lambda o, u: o,
        lambda *args, **kwargs: args[0],
        lambda order, **_: order,
        lambda **arguments: arguments["order"],
    ],
)
def test_a_repeat_by_request_id_returns_the_first_value(guard, name, source):
    order, attempts = uuid4(), []

    @guard.protect(name, request_id=source, caller=lambda user: user)
    async def refund(order, user="ann"):
        attempts.append(writegate.current_attempt())
        return len(attempts)

    assert inspect.iscoroutinefunction(refund)
    assert [asyncio.run(refund(order)), asyncio.run(refund(user="ann", order=order))] == [1, 1]
    assert attempts[0].request_id == str(order)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Invoice, Invoice(invoiceId=UUID(int=1), lines=[LINE])),
        ("Invoice | Line | None", LINE),
        (dict[str, tuple[Decimal, ...]], {"a": (Decimal("0.10"),)}),
        (Pair, Pair(UUID(int=1), 2)),
        ("NotImported", [1]),
    ],
)
def test_a_value_comes_back_as_its_annotation_says(guard, name, annotation, value):
    def plain():
        return value

    plain.__annotations__["return"] = annotation
    function = guard.protect(name, request_id=uuid4())(plain)
    assert [repr(function()), repr(function())] == [repr(value)] * 2


def test_mistakes_are_found_when_the_function_is_decorated_or_before_it_runs(guard, name):
    def refund(order):
        return order

    for options, message in [
        ({"ignore": ["reson"]}, "reson"),
        ({"request_id": lambda a, b: a}, "among these"),
    ]:
        with pytest.raises(TypeError, match=message):
            guard.protect(name, **options)(refund)
    with pytest.raises(TypeError, match="give a name"):
        guard.protect(refund)
    with pytest.raises(TypeError, match="generator"):
        guard.protect(name)(lambda: (yield))
    with pytest.raises(TypeError, match="missing a required argument"):
        guard.protect(name)(refund)()
