"""The `channels` section of the settings."""

from brain.settings.base import Section


class ChannelSettings(Section):
    pass
