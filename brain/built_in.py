"""The plugins that come with Longarm, in the order in which a model sees their tools."""

from brain.channels import plugin as channels
from brain.magentic import plugin as magentic
from brain.modes import standard
from brain.operations import retention
from brain.plugins import Plugin
from brain.router import plugin as router
from brain.telemetry import tracing
from brain.tools import commands, devices, files
from brain.watchdog import plugin as watchdog

BUILT_IN: tuple[Plugin, ...] = (
    commands.register,
    files.register,
    devices.register,
    standard.register,
    magentic.register,
    router.register,
    channels.register,
    watchdog.register,
    retention.register,
    tracing.register,
)
