"""A FastMCP server, whose tools have no hints. Its state is the files in the folder that it is given."""

import json
import sys
from pathlib import Path

import anyio
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

folder = Path(sys.argv[1])
server = FastMCP("billing")


def commit(**row: object) -> int:
    with (folder / "rows").open("a") as file:
        file.write(json.dumps(row) + "\n")
    return count_rows()


def count_rows() -> int:
    return len((folder / "rows").read_text().splitlines())


@server.tool
def subscribe(agent: int, plan: str = "basic") -> str:
    commit(agent=agent, plan=plan)
    raise ToolError("Provisioning failed. Try again.")


@server.tool
async def refund(order: int, reason: str = "") -> str:
    number = commit(order=order, reason=reason)
    while (folder / "hold").exists():
        await anyio.sleep(0.01)
    return f"Refunded: re_{number}"


@server.tool
def status() -> int:
    return count_rows()


if len(sys.argv) > 2:
    server.run(transport="http", port=int(sys.argv[2]), show_banner=False, log_level="error")
else:
    server.run(show_banner=False, log_level="error")
