"""A host on the Python SDK. It starts the given command, runs its loops, and prints what it saw."""

import json
import sys

import anyio
from mcp import Client, MCPError, StdioServerParameters


async def main() -> None:
    async with Client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as client:
        await client.list_tools()
        seen = []
        for button in range(3):
            await client.call_tool("click", {"button": button})
            seen.append((await client.call_tool("status")).structured_content)
        try:
            await client.call_tool("click", {"seconds": 3}, read_timeout_seconds=1)
        except MCPError:
            await client.call_tool("click", {"seconds": 3})
            seen.append("retried")
        print(json.dumps(seen))


anyio.run(main)
