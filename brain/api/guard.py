"""Refuses a request before any route reads it: a foreign host name, a NUL, too large a body."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brain.api.problems import problem
from brain.schemas import MAX_BODY_BYTES

_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES // 1024**2} MB."


class Guard:
    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app = app
        self._hosts = {"localhost", "127.0.0.1", "::1", urlsplit(public_url or "").hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (problem(*refusal) if refusal else self._app)(scope, counted, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if scope["path"] in ("/healthz", "/readyz", "/metrics"):  # these are called by address
            return None
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = host[1 : host.find("]")] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:  # a page on another site may point its own name at us
            return 421, f"{name} is not served here. Set LONGARM_PUBLIC_URL on the server."
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return 400, "The address holds a NUL character."
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, _TOO_LARGE
        return None
