"""Repairs that let any model's past calls be shown to any other."""

import hashlib
import re

import orjson

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")

BLANK = "(empty)"
"""Stands for a blank text where a provider would refuse one."""
UNSEEN = "\n(An image is left out: this model does not take images.)"


def portable_id(call_id: str) -> str:
    """The id itself if every provider takes it, else one that depends on nothing else."""
    if _ID.fullmatch(call_id):
        return call_id
    return "call_" + hashlib.sha256(call_id.encode()).hexdigest()[:24]


def portable_name(name: str) -> str:
    """A model may call a tool that does not exist, by a name that none could have."""
    return _NOT_IN_NAME.sub("_", name[:64]) or "unnamed"


def object_text(arguments: str) -> str:
    """The arguments if they are a JSON object, else an empty one."""
    try:
        parsed = orjson.loads(arguments)
        orjson.dumps(parsed)  # refuses the deep nesting that providers' parsers refuse
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return "{}"
    return arguments if isinstance(parsed, dict) else "{}"
