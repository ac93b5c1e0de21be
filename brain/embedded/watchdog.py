"""The stack's watchdog: a process of its own, so that it still runs when the stack hangs."""

import time

from brain.embedded.child import Child, python_module
from brain.embedded.home import Home

_RESTART_SECONDS = 10
"""At least this long between starts, in case it fails at every one."""


class LocalWatchdog:
    """It inherits the environment and the folder, and so reads the stack's own settings."""

    def __init__(self, home: Home) -> None:
        self.log = home.folder / "watchdog.log"
        self._process: Child | None = None
        self._started_at = 0.0

    def start(self) -> None:
        self._process = Child(python_module("brain", "watchdog"), self.log)
        self._started_at = time.monotonic()

    def is_due_a_restart(self) -> bool:
        has_died = self._process is not None and not self._process.running()
        return has_died and time.monotonic() - self._started_at > _RESTART_SECONDS

    def stop(self) -> None:
        if self._process:
            self._process.stop(5)
