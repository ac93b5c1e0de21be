"""The `watchdog` section of the settings."""

from brain.settings.base import Section


class WatchdogSettings(Section):
    pass
