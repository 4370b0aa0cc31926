import asyncio
import contextlib
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE

import writegate
from writegate import NotApplied, Result, WriteRefused


def never(_=None):
    pytest.fail("the function ran")


def raising(error):
    def function(_):
        raise error

    return function


def reason_of(call):
    with pytest.raises(WriteRefused) as refusal:
        call()
    return refusal.value.reason


def test_a_function_runs_once_and_its_value_equals_its_replay(guard, name):
    value = {"id": 2**70 + 1, "pair": [1, "\ud800"]}
    assert guard.once(name, 1, lambda _: value | {"pair": (1, "\ud800")}) == Result(value, False)
    assert guard.once(name, 1, never) == Result(value, True)
    assert guard.once(name, 2, lambda _: None) == Result(None, False)
    assert guard.once(name, 2, never) == Result(None, True)


def test_request_ids_and_callers_tell_writes_apart(guard, name):
    assert guard.once(name, 1, lambda attempt: attempt.request_id, request_id=71, caller="ann").value == "71"
    assert not guard.once(name, 1, lambda _: 0, request_id=72, caller="ann").replayed
    assert reason_of(lambda: guard.once(name, 2, never, request_id=71, caller="ann")) == "request_id_reused"
    assert not guard.once("other", 1, lambda _: 0, request_id=71, caller="ann").replayed
    assert reason_of(lambda: guard.once(name, 1, never, caller="bob")) == "third_party_collision"


@pytest.mark.parametrize("error", [OSError(), StopIteration(), KeyboardInterrupt(), SystemExit()], ids=repr)
def test_an_error_is_raised_again_and_leaves_the_write_unknown(guard, name, error):
    with pytest.raises(type(error)) as raised:
        guard.once(name, 1, raising(error))
    assert raised.value is error
    with pytest.raises(WriteRefused, match="raise NotApplied") as refusal:
        guard.once(name, 1, never)
    assert pickle.loads(pickle.dumps(refusal.value)).reason == "outcome_unknown"


def test_not_applied_frees_only_the_call_whose_own_function_raised_it(guard, name):
    with pytest.raises(NotApplied):
        guard.once(name, "outer", lambda _: guard.once(name, "inner", raising(NotApplied())))
    assert not guard.once(name, "inner", lambda _: 1).replayed
    assert reason_of(lambda: guard.once(name, "outer", never)) == "outcome_unknown"


def test_a_check_settles_an_unknown_write(guard, name):
    keys = []
    for order in (1, 2):
        with pytest.raises(ZeroDivisionError):
            guard.once(name, order, lambda attempt: keys.append(attempt.effect_key) or 1 / 0)
    assert guard.once(name, 1, never, check=lambda: {"id": 5}) == Result({"id": 5}, True)
    with pytest.raises(WriteRefused) as early:
        guard.once(name, 2, never, check=lambda: None, after=3600)
    assert early.value.retryable
    assert early.value.retry_after > 3000
    assert guard.once(name, 2, lambda attempt: attempt.effect_key, check=list, after=0).value == keys[1]


@pytest.mark.parametrize(
    "found", [0, "", {}, set(), object, iter([])], ids=lambda found: type(found).__name__
)
def test_a_doubtful_check_settles_nothing(guard, name, found):
    with pytest.raises(OSError):
        guard.once(name, 1, raising(OSError()))
    with pytest.raises(WriteRefused) as refusal:
        guard.once(name, 1, never, check=lambda: found, after=0)
    assert refusal.value.reason == "outcome_unknown"
    assert isinstance(refusal.value.__cause__, TypeError)


@pytest.mark.parametrize("value", [{1}, "x" * 2**24], ids=["set", "huge"])
def test_a_value_that_cannot_be_stored_still_counts_as_applied(guard, name, value, caplog):
    assert guard.once(name, 1, lambda _: value).value is value
    assert "a repeat cannot get its value" in caplog.text
    assert reason_of(lambda: guard.once(name, 1, never)) == "self_duplicate"


def test_work_that_has_not_run_is_never_a_success(guard, name):
    async def later(_):
        never()

    for function in (later, lambda: 1, "text", lambda _: (yield)):
        with pytest.raises(TypeError):
            guard.once(name, 1, function)
    with pytest.raises(TypeError, match="aonce"):
        guard.once(name, 1, lambda attempt: later(attempt))
    assert reason_of(lambda: guard.once(name, 1, never)) == "outcome_unknown"


def test_threads_make_each_write_once(guard, name):
    made = []

    def call(number):
        order = number // 8
        return guard.once(name, [order, "x" * 100_000], lambda _: made.append(order) or order).value

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(call, range(80))) == [number // 8 for number in range(80)]
    assert sorted(made) == list(range(10))


def test_coroutines_make_each_write_once_and_see_their_own_attempt(guard, name):
    async def work(attempt):
        await asyncio.sleep(0)
        assert writegate.current_attempt() is attempt
        return attempt.effect_key

    async def main():
        return await asyncio.gather(*(guard.aonce(name, number % 3, work) for number in range(12)))

    results = asyncio.run(main())
    assert len({result.value for result in results}) == sum(not result.replayed for result in results) == 3
    with pytest.raises(RuntimeError, match="only inside"):
        writegate.current_attempt()


def test_a_cancellation_frees_a_write_only_before_its_function_starts(guard, name):
    async def main():
        started = asyncio.Event()

        async def hang(_):
            started.set()
            await asyncio.Future()

        for input, moment in (("before", lambda: asyncio.sleep(0)), ("inside", started.wait)):
            task = asyncio.create_task(guard.aonce(name, input, hang))
            await moment()
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert guard.once(name, "before", lambda _: 1) == Result(1, False)
    assert reason_of(lambda: guard.once(name, "inside", never)) == "outcome_unknown"


def test_close_waits_for_a_call_in_flight(guard, store, name):
    started, closing = threading.Event(), threading.Event()

    def work(_):
        started.set()
        return closing.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool, writegate.Guard(store) as own:
        call = pool.submit(own.once, name, 1, work)
        started.wait(PATIENCE)
        threading.Timer(0.1, closing.set).start()
    assert call.result() == Result(True, False)
    assert guard.once(name, 1, never) == Result(True, True)
    with pytest.raises(writegate.SidecarError, match="closed"):
        own.once(name, 2, never)
