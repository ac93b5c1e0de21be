"""Lets many sessions share one round trip, and so one commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from session_store.database import Database, Tx
from session_store.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

RETRY_SECONDS = 0.25
MAX_BATCH = 256


class Batch(Generic[T, R]):
    """Whatever arrives during one statement goes into the next, so a lone caller never waits.

    An outage is sat out: the statement must be safe to repeat.
    """

    def __init__(
        self, db: Database, statement: Callable[[Tx, Sequence[T]], Awaitable[Sequence[R]]]
    ) -> None:
        self._db = db
        self._statement = statement
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._arrived = asyncio.Event()

    def submit(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._arrived.set()
        return future

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while self._waiting:
                batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
                await self._send(batch)

    async def _send(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        while batch := [(item, future) for item, future in batch if not future.done()]:
            try:
                results = await self._db.run(self._statement, [item for item, _ in batch])
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
            except Exception as error:
                if len(batch) > 1:  # one bad item must not fail its neighbours
                    for single in batch:
                        await self._send([single])
                elif not batch[0][1].done():
                    batch[0][1].set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
