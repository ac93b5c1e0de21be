"""The providers' SDKs, reduced to sending a ready body and handing back the reply's bytes.

They take seconds to import, so each is imported by the function that needs it, in a thread.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from brain.models.providers import Endpoint

_NO_KEY = "none"  # an SDK that is given no key takes one from the environment


@dataclass
class Refused(Exception):
    status: int
    body: bytes
    headers: Mapping[str, str]


class Unreachable(Exception):
    """The connection could not be made, or broke."""


class Client:
    def __init__(self, sdk: Any, client_type: Any, path: str, endpoint: Endpoint) -> None:
        import aiohttp
        import httpx2

        self._path, self._status_error, self._stream = path, sdk.APIStatusError, sdk.AsyncStream
        self._broken = (sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError)
        limits = httpx2.Limits(max_connections=0, keepalive_expiry=30)
        self._client = client_type(
            base_url=endpoint.base_url,
            api_key=endpoint.key or _NO_KEY,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=15),
            http_client=sdk.DefaultAioHttpClient(limits=limits, follow_redirects=False),
        )

    async def post(self, body: bytes, on_chunk: Callable[[bytes], None]) -> None:
        """Raises Refused or Unreachable."""
        try:
            stream = await self._client.post(
                self._path,
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=self._stream[object],
            )
            try:
                async for chunk in stream.response.aiter_bytes():
                    on_chunk(chunk)
            finally:
                await stream.response.aclose()
        except self._status_error as error:
            raise Refused(
                error.status_code, error.response.content, error.response.headers
            ) from None
        except self._broken as error:
            raise Unreachable(str(error.__cause__ or error)) from None

    async def close(self) -> None:
        await self._client.close()


def chat_client(endpoint: Endpoint) -> Client:
    import openai

    return Client(openai, openai.AsyncOpenAI, "/chat/completions", endpoint)


def messages_client(endpoint: Endpoint) -> Client:
    import anthropic

    return Client(anthropic, anthropic.AsyncAnthropic, "/v1/messages", endpoint)
