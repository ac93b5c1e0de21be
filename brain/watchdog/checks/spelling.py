"""Finds names that look like settings and are none, in the environment and the settings file."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from brain.settings import Settings, config_path
from brain.watchdog.checks.site import Remark, Site

_PREFIX = "LONGARM_"
_ANY = "*"
"""In a path: a key that the user chooses, such as an MCP server's name."""
_READ_ELSEWHERE = [("config",), ("hands_home",), ("job",), ("container",)]
# Kubernetes sets these for each Service whose name begins with `longarm`.
_SERVICE_LINK = re.compile(r"(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)")

Path = tuple[str, ...]


async def check(site: Site) -> list[Remark]:
    path = config_path()
    return in_environment() or [
        Remark("ok", "from the environment" + (f" and {path}" if path else ""))
    ]


def in_environment() -> list[Remark]:
    remarks = []
    for name in sorted(name for name in os.environ if name.upper().startswith(_PREFIX)):
        rest = name[len(_PREFIX) :]
        parts, known = tuple(rest.lower().split("__")), [*_paths(Settings), *_READ_ELSEWHERE]
        if _SERVICE_LINK.fullmatch(rest) or _is_known(parts, known):
            continue
        if near := _nearest(parts, known):
            fix = f"Did you mean {_PREFIX}{'__'.join(near).upper()}?"
            remarks.append(Remark("fault", f"{name} is not a setting.", fix, name))
        else:
            remarks.append(Remark("warning", f"{name} is not a setting.", "Remove it.", name))
    return remarks


def in_file() -> list[Remark]:
    """For when the settings do not load, since any such key stops them."""
    if not (path := config_path()):
        return []
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError):  # loading has said so already
        return []
    remarks, known = [], list(_paths(Settings))
    for parts in _keys(values):
        if not _is_known(parts, known):
            near, key = _nearest(parts, known), ".".join(parts)
            fix = f"Did you mean {'.'.join(near)}?" if near else "Remove it."
            remarks.append(Remark("fault", f"{key} in {path} is not a setting.", fix, key))
    return remarks


def _paths(annotation: Any, path: Path = ()) -> Iterator[Path]:
    """Every setting and section at or below `path`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        children = {name: field.annotation for name, field in annotation.model_fields.items()}
    elif get_origin(annotation) in (dict, Mapping):
        keys, values = get_args(annotation)
        chosen = [key for key in get_args(keys) if isinstance(key, str)]  # of a Literal
        children = dict.fromkeys(chosen or [_ANY], values)
    else:
        for member in get_args(annotation) if get_origin(annotation) is not list else ():
            yield from _paths(member, path)
        return
    for name, child in children.items():
        yield (*path, name)
        yield from _paths(child, (*path, name))


def _keys(values: Mapping[str, object], path: Path = ()) -> Iterator[Path]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _keys(value, (*path, key))
        else:
            yield (*path, key)


def _filled(path: Path, parts: Path) -> Path:
    """With the user's own keys where the path leaves them open."""
    return tuple(parts[n] if p == _ANY and n < len(parts) else p for n, p in enumerate(path))


def _is_known(parts: Path, known: Sequence[Path]) -> bool:
    return any(_filled(path, parts) == parts for path in known)


def _nearest(parts: Path, known: Sequence[Path]) -> Path | None:
    """One underscore counts as two here, since that is the likeliest slip of all."""
    filled = (_filled(path, parts) for path in known)
    names = {"_".join(path): path for path in filled if _ANY not in path}
    near = difflib.get_close_matches("_".join(parts), names, 1)
    return names[near[0]] if near else None
