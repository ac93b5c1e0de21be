"""Results that the wire accepts: bounded, valid text, with failures as results."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from protos.hands_pb2 import Result

MAX_TEXT_BYTES = 64 * 1024
# What an action fills with content, which leaves room for its closing note.
PAGE_BYTES = 60 * 1024
MAX_IMAGE_BYTES = 3_500_000

P = ParamSpec("P")


class Refusal(Exception):
    """An action cannot be done. The message is for a model, and says what to do next."""


def clip(text: str, size: int = MAX_TEXT_BYTES) -> str:
    """At most `size` bytes of valid text. File names can hold surrogates, which protobuf refuses."""
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def failure(text: str) -> Result:
    return Result(text=clip(text), is_error=True)


def answering(
    action: Callable[Concatenate[str, P], Result],
) -> Callable[Concatenate[str, P], Result]:
    """Turns the refusals and system errors of an action on a path into results."""

    @functools.wraps(action)
    def answer(path: str, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        try:
            return action(path, *args, **kwargs)
        except Refusal as refusal:
            return failure(str(refusal))
        except FileNotFoundError:
            return failure(f"{path} does not exist. Look for it with glob.")
        except OSError as error:
            return failure(f"{path}: {error.strerror}. Nothing was changed.")

    return answer
