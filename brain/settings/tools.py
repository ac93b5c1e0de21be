"""Settings of the tools that run in the brain."""

from typing import Literal

from pydantic import SecretStr

from brain.settings.base import Section


class McpServer(Section):
    url: str
    description: str = ""
    headers: dict[str, SecretStr] = {}


class Search(Section):
    provider: Literal["brave", "searxng", "tavily"]
    api_key: SecretStr | None = None
    url: str | None = None
    """The provider's address; `searxng` needs it."""
