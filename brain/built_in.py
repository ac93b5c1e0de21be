"""The plugins that come with Longarm, in the order in which a model sees their tools."""

from brain.modes import standard
from brain.plugins import Plugin
from brain.tools import commands, devices, files

BUILT_IN: tuple[Plugin, ...] = (
    commands.register,
    files.register,
    devices.register,
    standard.register,
)
