"""The `magentic` section of the settings."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from brain.settings.base import Limits, Section


class Member(Section):
    """A specialist. For one of the default team, what is left out keeps its default."""

    description: str | None = None
    """What it can do, as the orchestrator reads it. A new member needs one."""
    prompt: str | None = None
    """How it should go about its work."""
    tools: list[str] | None = None
    """The standard tools by default."""
    model: str | None = None
    """The orchestrator's by default."""
    device: str | None = None
    """The orchestrator's by default."""
    enabled: bool = True


class MagenticSettings(Section):
    rounds: PositiveInt = 100
    """For one request."""
    replans: NonNegativeInt = 3
    """For one request."""
    stalls: NonNegativeInt = 2
    """A stall counter above this brings a new plan."""
    retries: NonNegativeInt = 3
    """After an invalid ledger."""
    budget: Limits = Limits(tokens=20_000_000)
    """For a session that is given none, with its specialists."""
    team: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,32}$")], Member] = {}
    """Laid over the default team."""
