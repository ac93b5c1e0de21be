"""Identifiers: a prefix that says what is named, then digits that sort by time."""

import hashlib
import secrets
import time

_last = 0


def new_id(prefix: str, after: str | None = None) -> str:
    """`after` makes it sort behind that id whatever the clocks say: parents are locked first."""
    global _last
    _last = max(_last + 1, time.time_ns() // 1000)
    moment = max(_last, int(after.partition("_")[2][:14], 16) + 1) if after else _last
    return f"{prefix}_{moment:014x}{secrets.token_hex(4)}"


def derived_id(prefix: str, *parts: str) -> str:
    """The same for the same parts, so that a primary key refuses a repeat. It reveals no part."""
    return f"{prefix}_{hashlib.blake2s(repr(parts).encode(), digest_size=10).hexdigest()}"
