"""Requests and WebSockets to a service, with failures sorted by whether a retry is safe."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from brain.channel import NotSent
from brain.channels.connector import parse

MAX_ANSWER_BYTES = 32 * 1024**2
HEARTBEAT_SECONDS = 20
_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=10)

Socket = aiohttp.ClientWebSocketResponse


class Unclear(Exception):
    """The service may or may not have acted on the request."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    next_page: Mapping[str, str] | None
    """The query of the `Link` to the next page. Its address is never followed."""

    def json(self) -> Any:
        try:
            return parse(self.body)
        except ValueError:
            raise Unclear(
                f"The answer (HTTP {self.status}) is not JSON. Check `api_url`."
            ) from None

    def seconds(self, header: str) -> float | None:
        value = self.headers.get(header, "")
        return float(value) if value.isdecimal() else None


class Http:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: str, *, redirects: bool = False, **options: Any
    ) -> Response:
        """Raises NotSent, or Unclear for a request that changes something."""
        session = await self._opened()
        unclear = NotSent if method == "GET" else Unclear
        with _failures(url, unclear):
            async with session.request(method, url, allow_redirects=redirects, **options) as answer:
                body = bytearray()
                async for piece in answer.content.iter_any():
                    body += piece
                    if len(body) > MAX_ANSWER_BYTES:
                        raise unclear(f"The answer is over {MAX_ANSWER_BYTES // 1024**2} MB.")
        if answer.status >= 500:
            raise unclear(f"{URL(url).host} answered HTTP {answer.status}.")
        following = answer.links.get("next")
        query = URL(following["url"]).query if following else None
        return Response(answer.status, answer.headers, bytes(body), query)

    @asynccontextmanager
    async def socket(self, url: str) -> AsyncIterator[Socket]:
        """A peer that stops answering pings closes it."""
        session = await self._opened()
        with _failures(url, NotSent):
            async with session.ws_connect(url, heartbeat=HEARTBEAT_SECONDS) as socket:
                yield socket

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _opened(self) -> aiohttp.ClientSession:
        if self._session is None:
            tls = await asyncio.to_thread(httpx2.create_ssl_context)
            self._session = self._session or aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "longarm"},
                timeout=_TIMEOUT,
                trust_env=True,
            )
        return self._session


@contextmanager
def _failures(url: str, unclear: type[Exception]) -> Iterator[None]:
    """Names only the host, since the rest of a calendar's or a socket's address is a secret."""
    host = URL(url).host
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        raise NotSent(f"{error}. Check the address and the network.") from None
    except aiohttp.ConnectionTimeoutError:
        raise NotSent(f"{host} does not answer. Check the address and the network.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise unclear(f"The connection to {host} broke: {type(error).__name__}.") from None
