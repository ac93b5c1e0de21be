"""The `magentic` section of the settings."""

from brain.settings.base import Section


class MagenticSettings(Section):
    pass
