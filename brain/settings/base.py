"""What the sections of the settings share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveFloat, PositiveInt


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:7420")
    return host.strip("[]"), int(port)


def _address(address: str) -> str:
    split_address(address)
    return address


def _site(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("write it as a URL, such as https://longarm.example.com")


def expanded(path: str | Path) -> Path:
    """As in a shell, and unlike `Path.expanduser`, the `~name` of no user stays as it is."""
    return Path(os.path.expanduser(path))


Address = Annotated[str, AfterValidator(_address)]
Site = Annotated[str, AfterValidator(_site)]
Folder = Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
    )


class Limits(Section):
    tokens: PositiveInt | None = None
    cost: PositiveFloat | None = None
    """US dollars."""
    steps: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    """Time in model calls and running jobs."""
