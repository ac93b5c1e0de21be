"""Waiting on conditions. Deadlines are generous, since they matter only to a failing test."""

import asyncio
import inspect
import time


def until(condition, what="the condition holds", seconds=30):
    """Returns the first true value of `condition()`."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain until {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


async def eventually(condition, what="the condition holds", seconds=30):
    """`until` for async tests. `condition` may return an awaitable."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"waited {seconds} s in vain until {what}"
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)
