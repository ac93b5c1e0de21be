"""A typed client for Longarm's HTTP API.

async with Client("http://127.0.0.1:7420", token) as client:
    session = await client.create_session(device="laptop")
    await client.send(session.id, "why do the tests fail?")
    async for update in client.stream(session.id):
        ...
"""

from brain.client.agent import AgentCalls
from brain.client.api import CoreCalls
from brain.client.transport import ApiError, Disconnected, Unreachable, Update
from brain.client.watchdog import WatchdogCalls

__all__ = ["ApiError", "Client", "Disconnected", "Unreachable", "Update"]


class Client(CoreCalls, AgentCalls, WatchdogCalls):
    """One method a route."""
