"""Magentic's ledgers. Each has a key of its own, so a session's notes hold the whole trail."""

from typing import Literal

from session_store.events import Noted
from session_store.values import Json


class TaskLedger(Noted):
    type = "ledger.task"
    value: Json | None = {}
    at: int
    """The place in the history of the result of the call that wrote it."""
    given: tuple[str, ...]
    to_look_up: tuple[str, ...]
    to_derive: tuple[str, ...]
    guesses: tuple[str, ...]
    plan: tuple[str, ...]
    reflection: str = ""
    """What went wrong under the plan before."""


class ProgressLedger(Noted):
    type = "ledger.progress"
    value: Json | None = {}
    at: int
    satisfied: bool
    looping: bool
    progressing: bool
    next: str
    instruction: str
    learned: tuple[str, ...]
    round: int
    stalls: int
    then: Literal["work", "replan", "answer", "give_up"]
    """What code made of the answers."""
    limit: str = ""
    """With `give_up`: the cap that was reached."""
