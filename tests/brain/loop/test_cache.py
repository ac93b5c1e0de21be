from types import SimpleNamespace

import pytest

from brain.loop import cache
from brain.loop.state import State
from session_store import events as ev
from session_store.values import ToolCall

LONG = "x" * 20_000


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({}, True),
        ({"text": LONG}, False),
        ({"tool_calls": (ToolCall(id="a", name="write", arguments=LONG),)}, False),
        ({"opaque": {"reasoning_content": LONG}}, False),
    ],
)
def test_every_part_of_a_reply_counts_towards_the_limit(monkeypatch, fields, kept):
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000)
    state, states = State(), cache.StateCache()
    state.apply(ev.TurnStarted())
    state.apply(ev.AssistantMessage(**{"text": "", "tool_calls": (), **fields}))

    states.keep("session", state)

    assert (states.take(SimpleNamespace(id="session", fold_from=1, seq=2)) is state) == kept
