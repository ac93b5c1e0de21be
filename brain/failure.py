"""The error that a person is meant to read."""


class Failure(Exception):
    """Its text is one or two lines that name the cause and the fix. No traceback is shown."""
