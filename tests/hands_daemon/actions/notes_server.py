"""A small MCP server for the tests."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("notes")
notes = []


@server.tool()
def note(text: str) -> str:
    """Keeps a note."""
    notes.append(text)
    return f"{os.environ['WALL']}: {' '.join(notes)}"


@server.tool()
def picture() -> Image:
    return Image(data=b"GIF89a\0", format="gif")


@server.tool()
def flood() -> str:
    return "語" * 100_000


@server.tool()
def crash() -> None:
    print("out of paper", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def hang() -> None:
    Path("hanging").touch()
    await anyio.sleep_forever()


for name in ("wordy", "wordier"):
    server.add_tool(flood, name=name, description="word " * 8000)

server.run()
