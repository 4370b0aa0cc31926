"""Calls an empty function under one guard. Each line of input asks for a run, and gets its figures."""

import json
import os
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

Guarded = Callable[[str, dict[str, Any]], object]

contender, redis_url = sys.argv[1:]
runs: list[None] = []


def place_order() -> dict[str, Any]:
    runs.append(None)
    return {"id": 41, "status": "placed"}


def with_writegate() -> Guarded:
    import writegate

    guard = writegate.Guard(f"{redis_url}?prefix=python:", storeMayForget=True).start()
    return lambda id, body: guard.once("order", body, lambda _: place_order(), request_id=id)


def with_powertools() -> Guarded:
    """The key is the id and the body, as it is for Powertools in Node."""
    import redis
    from aws_lambda_powertools.utilities import idempotency
    from aws_lambda_powertools.utilities.idempotency.persistence.cache import CachePersistenceLayer

    config = idempotency.IdempotencyConfig()
    config.register_lambda_context(SimpleNamespace(get_remaining_time_in_millis=lambda: 60_000))
    store = CachePersistenceLayer(client=redis.Redis.from_url(redis_url, decode_responses=True))

    @idempotency.idempotent_function(data_keyword_argument="event", persistence_store=store, config=config)
    def once(event: dict[str, Any]) -> dict[str, Any]:
        return place_order()

    return lambda id, body: once(event={"id": id, "body": body})


def run(guarded: Guarded, seconds: float, callers: int, input: dict[str, Any]) -> dict[str, float]:
    def call_until_the_end(_: int) -> int:
        calls = 0
        while time.perf_counter() - began < seconds:
            reference = str(uuid.uuid4())
            guarded(reference, input | {"reference": reference})
            calls += 1
        return calls

    runs.clear()
    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        calls = sum(pool.map(call_until_the_end, range(callers)))
    return {"calls": calls, "ran": len(runs), "seconds": time.perf_counter() - began}


def main() -> None:
    # Powertools imports boto3, which must not look for credentials.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    began = time.perf_counter()
    guarded = with_writegate() if contender == "guard.once" else with_powertools()
    print(json.dumps({"seconds": time.perf_counter() - began}), flush=True)
    for line in sys.stdin:
        print(json.dumps(run(guarded, **json.loads(line))), flush=True)


main()
