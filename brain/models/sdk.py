"""The providers' SDKs, reduced to sending a ready body and handing back the reply's bytes.

An SDK's `post` spends most of its time rebuilding the same address and headers, so they are made
once, and each call goes straight to the SDK's HTTP client. The SDKs take seconds to
import: a Client is made in a thread, and nothing imports them earlier.
"""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from brain.models.providers import Endpoint

if TYPE_CHECKING:
    import httpx2
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

# The SDKs' other headers are telemetry, or come from variables that are meant for one provider.
_HEADERS = ("Content-Type", "User-Agent", "anthropic-version")
_NO_KEY = "none"  # an SDK that is given no key takes one from the environment
_CONNECT_SECONDS = 15
_IDLE_SECONDS = 30
_ERROR_BYTES = 65_536


@dataclass
class Refused(Exception):
    status: int
    body: bytes
    headers: Mapping[str, str]


class Unreachable(Exception):
    """The connection could not be made, or broke."""


class Client:
    def __init__(
        self,
        sdk: "AsyncOpenAI | AsyncAnthropic",
        http_type: "type[httpx2.AsyncClient]",
        url: str,
        path: str,
    ) -> None:
        import aiohttp
        import httpx2

        # The worker's slots bound the connections. To aiohttp, 0 means no limit.
        self._http = http_type(
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=_IDLE_SECONDS)
        )
        base = httpx2.URL(url)
        self._url = base.copy_with(path=base.path.rstrip("/") + path)
        headers = {
            name: str(value) for name, value in sdk.default_headers.items() if name in _HEADERS
        }
        self._headers = httpx2.Headers(
            {**headers, **sdk.auth_headers, "Accept-Encoding": "identity"}
        )
        self._extensions = {"timeout": {"connect": _CONNECT_SECONDS}}
        self._request = httpx2.Request
        self._broken = (httpx2.HTTPError, aiohttp.ClientError)
        self._reusing = False

    async def post(self, body: bytes, on_chunk: Callable[[bytes], None]) -> None:
        """Raises Refused or Unreachable. A redirect is not followed, as it would carry the key."""
        request = self._request(
            "POST", self._url, headers=self._headers, content=body, extensions=self._extensions
        )
        try:
            response = await self._send(request)
            async with aclosing(response):
                accepted, error = response.status_code == 200, b""
                async for chunk in response.aiter_raw():
                    if accepted:
                        on_chunk(chunk)
                    elif len(error := error + chunk) > _ERROR_BYTES:
                        break
        except self._broken as cause:
            raise Unreachable(str(cause) or type(cause).__name__) from None
        if not accepted:
            raise Refused(response.status_code, error, response.headers)

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(self, request: "httpx2.Request") -> "httpx2.Response":
        """A server may close a kept connection just as it is used: llama.cpp does, each time."""
        send = partial(self._http.send, request, stream=True, follow_redirects=False)
        try:
            response = await send()
        except self._broken:
            if not self._reusing:
                raise
            response = await send()
        self._reusing = response.headers.get("connection") != "close"
        return response


def chat_client(endpoint: Endpoint) -> Client:
    import openai

    sdk = openai.AsyncOpenAI(api_key=endpoint.key or _NO_KEY, base_url=endpoint.base_url)
    return Client(sdk, openai.DefaultAioHttpClient, endpoint.base_url, "/chat/completions")


def messages_client(endpoint: Endpoint) -> Client:
    import anthropic

    sdk = anthropic.AsyncAnthropic(api_key=endpoint.key or _NO_KEY, base_url=endpoint.base_url)
    return Client(sdk, anthropic.DefaultAioHttpClient, endpoint.base_url, "/v1/messages")
