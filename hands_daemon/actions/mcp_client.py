"""One connection to an MCP server's process, with its answers and faults put as results."""

import asyncio
import base64
import json
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TextIO

from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.shared.exceptions import ConnectionClosedError

from hands_daemon.actions import Confine
from hands_daemon.actions.results import (
    MAX_IMAGE_BYTES,
    PAGE_BYTES,
    Refusal,
    clip,
    failure,
    image_type,
)
from protos.hands_pb2 import Result

START_SECONDS = 120  # `npx` and `uvx` may have to download the server first
CALL_SECONDS = 600
LOG_BYTES = 2000


class Connection:
    def __init__(self, client: Client, log: TextIO) -> None:
        self._client = client
        self._log = log

    async def list_tools(self, offset: object) -> Result:
        if not isinstance(offset, int) or offset < 0:
            return failure("`offset` is the number of tools to pass over.")
        async with self._asking():
            page = await self._client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await self._client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        return _listing(tools, offset)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Result:
        async with self._asking():
            try:
                return _result(await self._client.call_tool(tool, arguments))
            except ConnectionClosedError:
                raise
            except MCPError as error:
                return failure(f"{error.message}\nList the server's tools to see what they take.")

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[None]:
        self._log.truncate(0)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                yield
        except Exception as error:
            raise Refusal(
                f"it failed and was ended ({_explain(error, self._log)}). "
                "The call may have had its effect. The next one starts the server afresh."
            ) from None


@asynccontextmanager
async def connect(argv: list[str], folder: str, confine: Confine) -> AsyncIterator[Connection]:
    (command, *args), env = confine(argv, folder)
    server = StdioServerParameters(command=command, args=args, env=env, cwd=folder)
    with tempfile.TemporaryFile("a+") as log:
        try:
            async with asyncio.timeout(START_SECONDS) as starting:
                transport = stdio_client(server, errlog=log)
                async with Client(transport, validate_tool_results=False) as client:
                    starting.reschedule(None)
                    yield Connection(client, log)
        except Exception as error:
            raise Refusal(
                f"it did not start ({_explain(error, log)}). "
                "Its entry in the device's policy file may need a person's attention."
            ) from None


def _explain(error: BaseException, log: TextIO) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    fault = "no answer in time" if isinstance(error, TimeoutError) else str(error)
    size = os.fstat(log.fileno()).st_size
    said = os.pread(log.fileno(), LOG_BYTES, max(0, size - LOG_BYTES)).decode(errors="replace")
    return f"{fault}; it last wrote: {said.strip()}" if said.strip() else fault


def _listing(tools: list[types.Tool], offset: int) -> Result:
    rows: list[str] = []
    room = PAGE_BYTES
    for number, tool in enumerate(tools[offset:], offset):
        facts = {"name": tool.name, "description": tool.description, "schema": tool.input_schema}
        row = clip(json.dumps(facts, ensure_ascii=False), PAGE_BYTES - 1)
        room -= len(row.encode()) + 1
        if room < 0:
            rows.append(f'[For the rest, list again with the arguments {{"offset": {number}}}.]')
            break
        rows.append(row)
    return Result(text="\n".join(rows) or f"It has {len(tools)} tools.", truncated=room < 0)


def _result(answer: types.CallToolResult) -> Result:
    result = Result(is_error=answer.is_error)
    parts = []
    room = MAX_IMAGE_BYTES
    for block in answer.content:
        match block:
            case types.TextContent(text=text):
                parts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                parts.append(text)
            case types.ResourceLink():
                parts.append(f"[{block.name}]({block.uri})")
            case types.ImageContent():
                data = base64.b64decode(block.data)
                if (media_type := image_type(data)) and len(data) <= room:
                    room -= len(data)
                    result.images.add(media_type=media_type, data=data)
                else:
                    parts.append(f"[Left out: {block.mime_type}, {len(data):,} bytes.]")
            case _:
                parts.append(f"[Left out: {block.type} content.]")
    if not parts and answer.structured_content is not None:
        parts.append(json.dumps(answer.structured_content, ensure_ascii=False))
    text = "\n".join(parts)
    result.text = clip(text, PAGE_BYTES)
    if len(result.text) < len(text):
        result.text += "\n[The rest is left out. Ask the tool for less.]"
        result.truncated = True
    return result
