"""A scripted model server that speaks both protocols and refuses what real providers refuse.

with ModelServer() as model:
    model.script = steps(call("bash", command="true"), Reply("finished"))
    ...  # point Longarm at it with `model.settings()` or `model.env()`
    assert not model.faults
"""

import itertools
import json
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_rules import Invalid, check_request, sign

__all__ = [
    "KEY",
    "Invalid",
    "ModelServer",
    "Reply",
    "block",
    "call",
    "check_request",
    "chunk",
    "sse",
    "steps",
]

KEY = "key-for-the-scripted-model"
OUTPUT_TOKENS = 10


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and arguments. Arguments given as a string are sent unchanged."""
    reasoning: str | None = None
    truncated: bool = False
    """It stops at the output limit."""
    stop: str | None = None
    """Any other stop reason, in the protocol's own words."""
    cut: bool = False
    """The connection breaks before the stop reason."""
    dropped: bool = False
    """The connection breaks before any answer."""
    ids: list | None = None
    """For the calls; fresh ones by default."""
    status: int = 200
    """Any other fails the request, with `text` as the reason."""
    headers: dict = field(default_factory=dict)
    raw: Iterable[bytes] | None = None
    """The body, piece by piece, in place of a generated one. A generator may block."""


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def steps(*replies):
    """A script that picks its reply by how often the model has spoken, and then says `done`."""

    def script(request):
        spoken = sum(message.role == "assistant" for message in request.messages)
        return replies[spoken] if spoken < len(replies) else Reply("done")

    return script


def sse(*events):
    """Frames events for `Reply.raw`."""
    for event in events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event)
        yield f"{name}data: {data}\n\n".encode()


def chunk(finish=None, **delta):
    """One event of Chat Completions."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def block(index, opening, *deltas):
    """The events of one block of Anthropic Messages."""
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _pieces(value):
    text = value if isinstance(value, str) else json.dumps(value)
    size = max(1, -(-len(text) // 3))
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat_events(reply, ids, tokens):
    yield chunk(role="assistant")
    if reply.reasoning is not None:
        yield from (chunk(reasoning_content=piece) for piece in _pieces(reply.reasoning) or [""])
    yield from (chunk(content=piece) for piece in _pieces(reply.text))
    for index, (name, arguments) in enumerate(reply.calls):
        yield chunk(tool_calls=[{"index": index, "id": ids[index], "function": {"name": name}}])
        for piece in _pieces(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    if not reply.cut:
        yield chunk(
            reply.stop or ("length" if reply.truncated else "tool_calls" if ids else "stop")
        )
        yield {
            "choices": [],
            "usage": {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS},
        }
        yield "[DONE]"


def _messages_events(reply, ids, tokens):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": tokens}}}
    index = itertools.count()
    if reply.reasoning is not None:
        deltas = [{"type": "thinking_delta", "thinking": p} for p in _pieces(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": sign(reply.reasoning)})
        yield from block(next(index), {"type": "thinking", "thinking": ""}, *deltas)
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
        yield from block(next(index), {"type": "text", "text": ""}, *deltas)
    for id_, (name, arguments) in zip(ids, reply.calls, strict=True):
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(arguments)]
        opening = {"type": "tool_use", "id": id_, "name": name, "input": {}}
        yield from block(next(index), opening, *deltas)
    if not reply.cut:
        stop = reply.stop or (
            "max_tokens" if reply.truncated else "tool_use" if ids else "end_turn"
        )
        usage = {"output_tokens": OUTPUT_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}


class ModelServer(ThreadingHTTPServer):
    """Serves from the moment it is made. `script` runs in a thread of its own, and may block."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = steps()
        self.window = 1_000_000
        """In tokens, counted as four bytes of the body each."""
        self.requests = []
        """The valid ones that fitted the window."""
        self.faults = []
        """Why each invalid request was refused, and what the script raised."""
        self.overflows = 0
        self.hangups = 0
        """Replies that the client did not stay for."""
        self.connections = []
        self.call_numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self, protocol="openai"):
        """Arguments for `Settings`. The protocol is `openai` or `anthropic`."""
        return {
            "model": f"{protocol}:scripted",
            "model_base_url": f"{self.url}/v1" if protocol == "openai" else self.url,
            "model_api_key": KEY,
        }

    def env(self, protocol="openai"):
        return {f"LONGARM_{name.upper()}": value for name, value in self.settings(protocol).items()}

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.close()

    def answer(self, protocol, body, headers):
        try:
            request = check_request(protocol, body)
            if request.tokens > self.window:
                self.overflows += 1
                return Reply(_too_long(protocol, request.tokens, self.window), status=400)
            request.headers = headers
            self.requests.append(request)
            return self.script(request)
        except Exception as error:
            self.faults.append(repr(error))
            return Reply(str(error), status=400)


def _too_long(protocol, tokens, window):
    if protocol == "anthropic":
        return f"prompt is too long: {tokens} tokens > {window} maximum"
    return f"This model's maximum context length is {window} tokens. You sent {tokens}."


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:  # the client died while it sent
            self.close_connection = True
            return
        protocol = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(self.path)
        if protocol:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = self.server.answer(protocol, body, headers)
        else:
            reply = Reply("no such path", status=404)
        if reply.dropped:
            self.close_connection = True
            return
        try:
            self._send(reply, self._body(reply, protocol, size // 4))
        except OSError:
            self.server.hangups += 1
            raise

    def _body(self, reply, protocol, tokens):
        if reply.raw is not None:
            return reply.raw
        if reply.status != 200:
            return [json.dumps({"error": {"message": reply.text or "scripted failure"}}).encode()]
        ids = reply.ids or [f"call_{next(self.server.call_numbers)}" for _ in reply.calls]
        events = _chat_events if protocol == "openai" else _messages_events
        return sse(*events(reply, ids, tokens))

    def _send(self, reply, pieces):
        self.send_response(reply.status)
        kind = "text/event-stream" if reply.status == 200 else "application/json"
        headers = {"Content-Type": kind, "Transfer-Encoding": "chunked", **reply.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if reply.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
