"""The one error that a person is shown."""


class HandsError(Exception):
    """Its text names the cause and the fix."""
