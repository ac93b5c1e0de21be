"""A channel's ways in: requests that the service makes, and sources that we read."""

import hmac
import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from brain.channel import Channel, Incoming
from brain.plugins import Registry, Tool
from session_store.values import Json

ECHO = "It is our own message."
SIGN_IN_SECONDS = 300
"""How often credentials are tried, so that bad ones show before a reply needs them."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """One POST to `/v1/channels/NAME`, or to `/v1/channels/NAME/SENDER`."""

    headers: Mapping[str, str]
    body: bytes
    sender: str = ""


@dataclass(frozen=True, slots=True)
class Received:
    events: Sequence[Incoming] = ()
    answer: Json = field(default_factory=dict)
    """The body of the answer, which is sent once the events are committed."""


class Rejected(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Feed(Protocol):
    """A source's link to intake."""

    place: Json
    """What was last committed. It is empty on a first start, which must replay no history."""

    async def commit(
        self, events: Sequence[Incoming] = (), place: Json | None = None, fault: str | None = None
    ) -> None:
        """One transaction. It marks the source healthy, unless it read on despite a `fault`."""


Source = Callable[[Feed], Awaitable[float]]
"""Polls once, or holds a connection until it ends. Returns the seconds until its next run."""


class Connector(Channel):
    signed = True
    """False if `receive` checks no signature, so that only a caller with a token may deliver."""
    max_bytes = 1024**2
    """The largest delivery."""

    async def receive(self, delivery: Delivery) -> Received:
        """Checks the signature, then parses. Raises Rejected, or ValueError if it is malformed."""
        raise Rejected(404, f"The channel {self.name} takes no webhooks.")

    def sources(self) -> dict[str, Source]:
        """By name. Each runs on one replica at a time."""
        return {}

    def tools(self, registry: Registry) -> Sequence[Tool[Any]]:
        return ()

    def operators_address(self, target: str) -> Json:
        """For a target in the settings, which need not keep to the limits on a model's."""
        return self.address(target)

    def advice(self) -> str | None:
        """A fault that the settings alone show."""
        return None

    async def close(self) -> None:
        pass


def check_signature(expected: str, *sent: str) -> None:
    if not any(hmac.compare_digest(expected.encode(), one.encode()) for one in sent):
        raise Rejected(401, "The signature is wrong or missing. Set the same secret on both sides.")


def check_age(timestamp: str, tolerance: int) -> None:
    readable = timestamp.isdecimal() and len(timestamp) < 12
    if not readable or abs(time.time() - int(timestamp)) > tolerance:
        raise Rejected(401, f"The timestamp is over {tolerance} seconds off. Check both clocks.")


def parse(document: bytes | str) -> Any:
    """Raises ValueError."""
    try:
        return json.loads(document)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def nobody_allowed(channel: str, allow: frozenset[str], what: str) -> str | None:
    setting = f"LONGARM_CHANNELS__{channel.upper()}__ALLOW"
    return None if allow else f"Nobody is allowed. Set {setting} to a list of {what}."
