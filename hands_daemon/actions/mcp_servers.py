"""The `mcp` action: lists and calls the tools of MCP servers that run on this device."""

from __future__ import annotations

import asyncio
import importlib
import json
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from hands_daemon.actions import Confine
from hands_daemon.actions.pool import Pool
from hands_daemon.actions.results import Refusal, failure
from protos.hands_pb2 import Mcp, Result

if TYPE_CHECKING:
    from hands_daemon.actions.mcp_client import Connection

MAX_SERVERS = 16
IDLE_SECONDS = 900


class McpServers:
    def __init__(self, limit: int = MAX_SERVERS, idle_seconds: float = IDLE_SECONDS) -> None:
        self._pool: Pool[Connection] = Pool("MCP servers", limit, idle_seconds)

    async def call(
        self, request: Mcp, argv: list[str], folder: str, confine: Confine, confinement: Hashable
    ) -> Result:
        """`argv` starts the server that the request names. Cancelling ends the server."""
        try:
            arguments = json.loads(request.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return failure('The arguments must be one JSON object, such as {"name": "value"}.')
        # The import takes long enough to hold up every other job.
        await asyncio.to_thread(importlib.import_module, "hands_daemon.actions.mcp_client")
        from hands_daemon.actions.mcp_client import connect

        key = (request.handle, request.server, tuple(argv), confinement)
        start = partial(connect, argv, folder, confine)
        try:
            async with self._pool.use(key, start) as server:
                if request.tool:
                    return await server.call(request.tool, arguments)
                return await server.list_tools(arguments.get("offset", 0))
        except Refusal as refusal:
            return failure(f"MCP server {request.server}: {refusal}")

    async def close(self) -> None:
        await self._pool.close()
