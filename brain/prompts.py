"""Prompts are Markdown files beside the code that uses them."""

from functools import cache
from importlib.resources import files


@cache
def prompt(package: str | None, name: str) -> str:
    return files(package or "brain").joinpath(f"{name}.md").read_text("utf-8").strip()
