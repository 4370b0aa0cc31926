"""A server on the Python SDK, whose tools have no hints. Its state is the file that it is given."""

import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer

clicks = Path(sys.argv[1])
server = MCPServer("counter")


@server.tool()
async def click(button: int = 0, seconds: float = 0) -> str:
    with clicks.open("a") as file:
        file.write("x")
    await anyio.sleep(seconds)
    return "clicked"


@server.tool()
def status() -> int:
    return len(clicks.read_text())


server.run()
