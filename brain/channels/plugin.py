"""Registers this package."""

from brain.plugins import Registry


def register(registry: Registry) -> None:
    pass
