"""What the store raises. Each text is fit to show a person."""


class StoreError(Exception):
    pass


class Unavailable(StoreError):
    """The database did not answer. Whether a write was committed is not known."""


class NotFound(StoreError):
    pass


class Conflict(StoreError):
    pass


class QueueFull(StoreError):
    pass


class Fenced(StoreError):
    """The session is no longer this worker's, or not as it last saw it."""
