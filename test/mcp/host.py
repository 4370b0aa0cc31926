"""Hosts on the Python SDK, each with its own connection. Orders come in and results go out, a line each."""

import json
import sys
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import Client, MCPError, StdioServerParameters

Order = dict[str, Any]


def report(order: Order, **outcome: object) -> None:
    print(json.dumps({"number": order["number"], **outcome}), flush=True)


async def host(opening: Order, orders: ObjectReceiveStream[Order]) -> None:
    target = opening["target"]
    server = target if isinstance(target, str) else StdioServerParameters(command=target[0], args=target[1:])
    async with Client(server) as client:
        await client.list_tools()
        report(opening)
        async for order in orders:
            try:
                result = await client.call_tool(
                    order["name"], order["args"], read_timeout_seconds=order.get("seconds")
                )
                report(order, result=result.model_dump(mode="json", by_alias=True, exclude_none=True))
            except MCPError as error:
                report(order, error=str(error))


async def main() -> None:
    hosts: dict[int, ObjectSendStream[Order]] = {}
    async with anyio.create_task_group() as group:
        async for line in anyio.wrap_file(sys.stdin):
            order = json.loads(line)
            if "target" in order:
                hosts[order["number"]], orders = anyio.create_memory_object_stream[Order](8)
                group.start_soon(host, order, orders)
            else:
                await hosts[order["host"]].send(order)
        for sender in hosts.values():
            sender.close()


anyio.run(main)
