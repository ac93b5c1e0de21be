"""An example of a Longarm plugin: a tool, a hook and a mode that uses both."""

from datetime import datetime
from zoneinfo import ZoneInfo

from brain.plugins import Arguments, CallContext, Context, Hook, Mode, Registry, ToolError, tool


class ConvertTime(Arguments):
    time: datetime
    """ISO 8601, with its offset from UTC."""
    zone: str
    """Such as `Asia/Tokyo`."""


@tool("instant")
async def convert_time(arguments: ConvertTime, context: CallContext) -> str:
    """Say what the clocks in a time zone show at a given moment."""
    if arguments.time.tzinfo is None:
        raise ToolError("Add the offset to `time`, such as +01:00.")
    # An unknown zone raises. That fails this call, and nothing else.
    return f"{arguments.time.astimezone(ZoneInfo(arguments.zone)):%A %H:%M %Z}"


class AlsoInUtc(Hook):
    name = "also-in-utc"

    async def turn_stopping(self, context: Context) -> str | None:
        if "UTC" in context.state.last_word():
            return None
        return "Also give the time in UTC."


def register(registry: Registry) -> None:
    hook = AlsoInUtc()
    registry.add_tool(convert_time)
    registry.add_hook(hook, standard=False)
    registry.add_mode(
        "meetings",
        lambda: Mode("meetings", "Find times that suit everyone.", [convert_time], [hook]),
    )
