"""Markdown that arrives in pieces, rendered a block at a time."""

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment, Segments

from brain.cli.terminal import safe

# With HTML on, Rich would drop text such as `List<int>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def split_finished(text: str) -> tuple[str, str]:
    """The blocks that later text cannot change, and the rest."""
    lines = text.split("\n")
    # An unfinished line may yet turn out to continue the block before it.
    tokens = _PARSER.parse("\n".join(lines[:-1]))
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    if len(starts) < 2:
        return "", text
    return "\n".join(lines[: starts[-1]]), "\n".join(lines[starts[-1] :])


def render(text: str, width: int) -> str:
    """Styled for a terminal. Links show their address."""
    console = Console(width=width, force_terminal=True)
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = _PARSER.parse(safe(text))
    # Entities and percent signs can spell a control character, so the output is checked too.
    segments = [Segment(safe(part.text), part.style) for part in console.render(markdown)]
    with console.capture() as capture:
        console.print(Segments(segments), end="")
    return capture.get().strip("\n")
