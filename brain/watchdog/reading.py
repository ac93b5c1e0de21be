"""Shows a model another session's log, as quoted data of bounded size."""

import json
from collections.abc import Iterator

from brain.loop.compaction import clip
from session_store import events as ev
from session_store import log
from session_store.database import Tx
from session_store.values import Json

TEXT_BYTES = 500
PAGE_EVENTS = 80
PAGE_CHARACTERS = 16_000


def quoted(value: object) -> str:
    """One line of JSON, which no text inside it can break out of."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)})


async def excerpt(tx: Tx, session: str, up_to: int) -> str:
    """As many of the events up to that one as fit a page, oldest first."""
    after = max(up_to - PAGE_EVENTS, 0)
    lines = [
        quoted({"seq": logged.seq, **entry})
        for logged in await log.read(tx, session, after, up_to - after)
        for entry in _entries(logged)
    ]
    while sum(map(len, lines)) > PAGE_CHARACTERS:
        del lines[0]
    return "\n".join(lines) or "(no events)"


def _entries(logged: log.Logged) -> Iterator[Json]:
    def short(text: str, times: int = 1) -> str:
        return clip(text, times * TEXT_BYTES)

    match event := logged.parsed():
        case ev.UserMessage():
            yield {"message_from": event.source, "text": short(event.text, 2)}
        case ev.AssistantMessage():
            if event.text:
                yield {"model_said": short(event.text)}
            for call in event.tool_calls:
                yield {"call": short(call.name), "arguments": short(call.arguments)}
        case ev.ToolResult():
            yield {"error" if event.is_error else "result": short(event.text)}
        case ev.AttemptFailed():
            yield {"model_failed": short(event.error)}
        case ev.WorkStarted(work=ev.Work(kind="child")):
            yield {"child_session": event.work.id}
        case ev.Compacted():
            yield {"summary_so_far": short(event.summary, 4)}
        case ev.TurnEnded():
            yield {"turn_ended": event.reason, "detail": short(event.detail), "at": logged.time}
