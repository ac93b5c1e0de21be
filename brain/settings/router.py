"""The `router` section of the settings."""

from brain.settings.base import Section


class RouterSettings(Section):
    pass
