"""A stack in the background, shared by the commands that need one and stopped by the last."""

import re
import subprocess

from brain.embedded.home import Home
from brain.failure import Failure


def start(home: Home, command: list[str]) -> str:
    """Returns its URL. `command` prints that on stdout, or why it failed.

    The caller holds the turn.
    """
    home.on_demand.touch()
    with home.log.open("w") as log:
        stack = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            errors="replace",
            start_new_session=True,
        )
    assert stack.stdout
    with stack.stdout as report:
        first: str = report.readline()
        if re.fullmatch(r"http://\S+\n", first):  # a reason may begin with the URL too
            return first.strip()
        reason = (first + report.read()).strip()
    stack.wait()
    raise Failure(reason or f"Longarm did not start. See {home.log}.")


def stop_if_abandoned(home: Home) -> None:
    with home.turn():
        if home.is_abandoned():
            home.stop()
