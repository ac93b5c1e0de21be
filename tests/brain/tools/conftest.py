from tests.brain.loop.conftest import brain, settings

__all__ = ["brain", "settings"]
