"""A FastMCP server for the agent frameworks. It has no hints, and each effect adds a line to a file."""

import sqlite3
import sys
from pathlib import Path

import anyio
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

folder = Path(sys.argv[1])
server = FastMCP("office")


def commit(effect: str) -> int:
    with (folder / "effects").open("a") as file:
        file.write(effect + "\n")
    return len((folder / "effects").read_text().splitlines())


@server.tool
def subscribe(agent: int, plan: str = "basic") -> str:
    commit(f"subscribe {agent}")
    raise ToolError("Provisioning failed. Try again.")


@server.tool
async def refund(order: int, reason: str = "") -> str:
    number = commit(f"refund {order}")
    while (folder / "hold").exists():
        await anyio.sleep(0.01)
    return f"Refunded: re_{number}"


@server.tool
def run_sql(query: str) -> str:
    try:
        return str(sqlite3.connect(":memory:").execute(query).fetchall())
    except sqlite3.Error as error:
        raise ToolError(str(error)) from error


@server.tool
def send_message(to: str, text: str) -> str:
    if len(text) > 40:
        raise ToolError("A message may have 40 characters.")
    return f"Sent: {commit(f'{to}: {text}')}"


@server.tool
def edit_file(path: str, old: str, new: str) -> str:
    if old not in "the quick brown fox":
        raise ToolError(f"{path} does not have the text: {old}")
    return f"Edited: {commit(f'{path}: {new}')}"


@server.tool
def set_value(name: str, value: int) -> str:
    return f"Set: {commit(f'{name} = {value}')}"


@server.tool
def get_status() -> str:
    return f"Step {commit('poll')}"


if len(sys.argv) > 2:
    server.run(transport="http", port=int(sys.argv[2]), show_banner=False, log_level="critical")
else:
    server.run(show_banner=False, log_level="critical")
