"""Matches a command against rules without parsing shell."""

import re
import shlex
from collections.abc import Iterable

# Plain words and quoted text, in which a shell would expand, redirect and chain nothing.
_NEEDS_NO_SHELL = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*+'|"[^"$`\\!]*+")*+""")
_LONGEST = 20_000


def matching(rules: Iterable[str], command: str) -> str | None:
    """The first rule that is the whole command, or, ending in ` *`, its first arguments."""
    command = command.strip(" \n")
    for rule in rules:
        if rule == command and not rule.endswith(" *"):
            return rule
        if len(command) <= _LONGEST and _NEEDS_NO_SHELL.fullmatch(command):
            words = shlex.split(command)
            if rule.endswith(" *"):
                prefix = shlex.split(rule)[:-1]
                if words[: len(prefix)] == prefix:
                    return rule
            elif _NEEDS_NO_SHELL.fullmatch(rule) and words == shlex.split(rule):
                return rule
    return None
