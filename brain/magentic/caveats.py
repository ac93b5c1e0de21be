"""Finds the caveats in a specialist's answer, so that no model has to pass them on."""

import re

_MARKED = re.compile(r"\bcaveats?[*_]*:[*_]*(.*)|^[#*_ ]*caveats?[*_ ]*$", re.IGNORECASE)
_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+(.*)")
_NOTHING = ("", "none", "n/a")


def caveats_in(text: str) -> list[str]:
    """What follows `Caveat:` on a line, and the list or the line under such a heading."""
    found: list[str] = []
    under_heading = open_ended = False
    for line in text.splitlines():
        if marked := _MARKED.search(line):
            found.append((marked[1] or "").strip())
            under_heading, open_ended = not found[-1], True
        elif item := _ITEM.match(line):
            open_ended = under_heading
            found += [item[1].strip()] if under_heading else []
        elif not line.strip():
            open_ended = open_ended and not found[-1]
        elif open_ended:  # a wrapped line
            found[-1] = f"{found[-1]} {line.strip()}".strip()
        else:
            under_heading = False
    return [caveat for caveat in found if caveat.rstrip(".").lower() not in _NOTHING]
