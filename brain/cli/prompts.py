"""Questions for the person at the terminal."""

import asyncio
import os
import sys
import termios

from brain.cli.terminal import note


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


async def answer(question: str) -> str:
    """One line from a terminal, without blocking the event loop. Empty at the end of input."""
    loop, typed, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    termios.tcflush(descriptor, termios.TCIFLUSH)  # what was typed before is no answer to this
    note(question, end=" ")
    loop.add_reader(descriptor, typed.set)
    try:
        await typed.wait()
    except asyncio.CancelledError:
        note("")
        raise
    finally:
        loop.remove_reader(descriptor)
    return os.read(descriptor, 4096).decode(errors="replace").strip()


async def confirm(question: str) -> bool:
    return (await answer(f"{question} [y/N]")).lower() in ("y", "yes")
