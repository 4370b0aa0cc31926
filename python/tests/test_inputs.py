import dataclasses
import enum
import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pydantic
import pytest
from support import node


@dataclasses.dataclass
class Refund:
    order: int


@dataclasses.dataclass
class Charge:
    order: int


@dataclasses.dataclass
class Card:
    number: dataclasses.InitVar[str]

    def __post_init__(self, number):
        self.digits = number


class Transfer(pydantic.BaseModel, extra="allow"):
    cents: int = pydantic.Field(exclude=True)


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Hidden(pydantic.BaseModel):
    _account: int = 1


class Side(enum.Enum):
    BUY = "1"


NOON = datetime(2026, 1, 1, 12)
CYCLE = []
CYCLE.append(CYCLE)


def test_different_inputs_never_share_a_key(guard, name):
    inputs = [
        *(None, True, 1, "1", Side.BUY, Path("1"), b"1", [b"1"], ["MQ=="], {}, [], {"a": None}),
        *(2**53, 2**53 + 1, 10**40, 10**40 + 1, 90000000000000001 * 10**5, 90000000000000002 * 10**5),
        *(0.1, "0.1", Decimal("0.1"), Decimal("0.10000000000000001"), Decimal("-0.1"), Decimal("10")),
        *(Decimal("1." + "0" * 40 + "1"), Decimal("1." + "0" * 40 + "2"), UUID(int=1), str(UUID(int=1))),
        *(NOON, NOON.isoformat(), NOON.replace(microsecond=1), NOON.replace(tzinfo=UTC), date(2026, 1, 1)),
        *(time(12), timedelta(1), timedelta(microseconds=1), "\ud800", "\ud801"),
        *(Refund(1), Charge(1), {"order": 1}, Transfer(cents=1), Transfer(cents=2), Transfer(cents=2, to=1)),
    ]
    assert [input for input in inputs if guard.once(name, input, lambda _: 1).replayed] == []
    assert all(guard.once(name, input, lambda _: 1).replayed for input in inputs)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "b": (2,)}, {"b": [2.0], "a": 1}),
        (Decimal("1.10"), Decimal("1.1")),
        (Decimal("0.00"), Decimal("-0")),
        (NOON.replace(tzinfo=UTC), NOON.replace(hour=13, tzinfo=timezone(timedelta(hours=1)))),
    ],
)
def test_equal_inputs_are_one_write(guard, name, first, second):
    assert [guard.once(name, input, lambda _: 1).replayed for input in (first, second)] == [False, True]


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ({"tags": [{1}]}, r"input\['tags'\]\[0\]: JSON cannot hold an instance of set"),
        (float("nan"), "nan"),
        (Decimal("Infinity"), "Infinity"),
        ({1: "a"}, "a key of type int"),
        ({"$python": "Refund", "order": 1}, "reserved key"),
        (Login(password="hunter2"), r"\['password'\]: JSON cannot hold an instance of SecretStr"),
        (Hidden(), "private attributes of Hidden"),
        (Card("4242"), "Card.digits, which is not one of its fields"),
        (Refund, "an instance of type"),
        (CYCLE, "a cycle"),
    ],
)
def test_an_input_that_would_lose_its_state_is_refused_by_name(guard, name, input, message):
    with pytest.raises(TypeError, match=message):
        guard.once(name, input, pytest.fail)


def test_wrong_options_and_a_huge_input_are_refused_before_anything_runs(guard, name):
    for options in ({"request_id": object()}, {"caller": True}, {"check": 1}):
        with pytest.raises(TypeError, match=next(iter(options))):
            guard.once(name, 1, pytest.fail, **options)
    with pytest.raises(ValueError, match="after"):
        guard.once(name, 1, pytest.fail, after="soon")
    with pytest.raises(ValueError, match="the limit is 16777216"):
        guard.once(name, "x" * 2**24, pytest.fail)
    assert not guard.once(name, 1, lambda _: 1).replayed


def test_python_and_node_stop_each_others_duplicates(guard, store):
    inputs = [{"order": 2**70, "note": "é\u2028😀", "rate": 1e-7, "gift": None}, "text", None, b"\0\xff"]
    for input in inputs:
        guard.once("from python", input, lambda _: "python", caller=7)
    values = node(f"""
        const guard = await createGuard({{ store: {json.dumps(str(store))} }});
        const order = {{ gift: null, rate: 1e-7, note: "é\\u2028😀", order: 2n ** 70n }};
        const values = [];
        for (const operation of ["from python", "from node"])
          for (const input of [order, "text", null, Buffer.from([0, 255])])
            values.push((await guard.once({{ operation, input, caller: 7 }}, () => "node")).value);
        await guard.close();
        console.log(JSON.stringify(values));""")
    assert values == ["python"] * 4 + ["node"] * 4
    assert [guard.once("from node", input, pytest.fail, caller=7).value for input in inputs] == ["node"] * 4
