"""The bus on Redis publish and subscribe."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

_PREFIX = "longarm:"


class RedisLink:
    def __init__(self, client: Redis, subscription: PubSub) -> None:
        self._client = client
        self._subscription = subscription

    async def listen(self, topics: Sequence[str]) -> None:
        await self._subscription.subscribe(*(_PREFIX + topic for topic in topics))

    async def unlisten(self, topics: Sequence[str]) -> None:
        await self._subscription.unsubscribe(*(_PREFIX + topic for topic in topics))

    async def send(self, messages: Sequence[tuple[str, str]]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for topic, payload in messages:
            pipeline.publish(_PREFIX + topic, payload)
        await pipeline.execute()

    async def ping(self) -> None:
        await self._client.ping()


@asynccontextmanager
async def dial(url: str, hear: Callable[[str, str], None]) -> AsyncIterator[RedisLink]:
    async def receive() -> None:
        while True:
            if message := await subscription.get_message(True, timeout=None):
                hear(message["channel"].removeprefix(_PREFIX), message["data"])

    async with (
        Redis.from_url(
            url,
            decode_responses=True,
            socket_connect_timeout=2,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 0),
        ) as client,
        client.pubsub() as subscription,
        asyncio.TaskGroup() as tasks,
    ):
        async with asyncio.timeout(5):
            await subscription.subscribe(_PREFIX)  # reading needs a subscription
        tasks.create_task(receive())
        yield RedisLink(client, subscription)
