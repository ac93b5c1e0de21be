"""Which errors are a person's to fix, and how they read."""

from brain.failure import Failure


def explain(error: BaseException) -> str | None:
    """None for a fault in Longarm itself, which deserves its traceback."""
    from hands_daemon.failure import HandsError
    from session_store.errors import StoreError

    match error:
        case Failure() | StoreError() | HandsError():
            return str(error)
        case OSError(strerror=str(reason), filename=name):
            return f"{name}: {reason}." if name else f"{reason}."
        case BaseExceptionGroup(exceptions=[first, *_]):
            return explain(first)
    return None
