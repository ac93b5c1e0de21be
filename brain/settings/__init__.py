"""Settings, from the environment and `longarm.toml`."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from brain.failure import Failure
from brain.settings.base import Address, Folder, Limits, Site, expanded, split_address
from brain.settings.channels import ChannelSettings
from brain.settings.magentic import MagenticSettings
from brain.settings.operations import RetentionSettings, TracingSettings
from brain.settings.router import RouterSettings
from brain.settings.tools import McpServer, Search
from brain.settings.watchdog import WatchdogSettings

__all__ = ["Settings", "config_path", "load_settings", "split_address"]

_HERE = Path("longarm.toml")
_LOOPBACK = re.compile(r"(\w+://([^/@?#\\]*@)?)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/[^?#]*)?$")
_HARMLESS = re.compile(
    r"\w*model|model_api_key|model_stall_seconds|context_window|default_device|daily_budget|"
    r"foreground_seconds|drain_seconds|worker_slots|database_connections|log_level"
)
# Pydantic's own words for these name Python's types.
_FAULTS = {
    "missing": "it is missing",
    "model_type": "it is a table of settings, not one value; docs/reference.md lists them",
    "list_type": 'write it as a list, such as ["a", "b"]',
    "frozen_set_type": 'write it as a list, such as ["a", "b"]',
    "string_type": "write it as text, in quotes",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LONGARM_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        use_attribute_docstrings=True,
        str_strip_whitespace=True,  # a secret made from a file often ends in a line break
        allow_inf_nan=False,
    )

    home: Folder = Field(default_factory=lambda: user_data_path("longarm", appauthor=False))
    """Holds the embedded database, its secrets and the approver key."""
    database_url: SecretStr | None = None
    """Postgres. `up` embeds one if this is not set; `serve` needs it."""
    redis_url: SecretStr | None = None
    """Carries wake-ups and deltas between replicas, in place of LISTEN/NOTIFY."""
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None
    """Encrypts the CA's key. `up` makes one; `serve` needs it."""
    fallback_secret_key: SecretStr | None = None
    """Also opens what is stored, while the key is being rotated."""
    token: SecretStr | None = None
    """The owner's API token, for server and CLI. `up` makes one; `serve` needs it."""
    url: str | None = None
    """Where the CLI connects; the local server by default."""
    public_url: Site | None = None
    """The base of links, and the one host name served besides loopback."""
    http_addr: Address = "127.0.0.1:7420"
    """Where the API and the health routes listen."""
    device_addr: Address = "127.0.0.1:7421"
    """Where the gateway listens for devices."""
    public_device_addr: Address | None = None
    """What daemons dial; `device_addr` by default."""
    default_device: str | None = None
    """For sessions that name none; the only paired device by default."""
    hands_source: str | None = None
    """What the pairing line installs; wherever the brain came from by default."""

    model: str | None = None
    """`provider:name`; by default from whichever provider's usual key variable is set."""
    router_model: str | None = None
    """A light model for the Router; `model` by default."""
    watchdog_model: str | None = None
    """`model` by default."""
    fallback_model: str | None = None
    """Takes over a step that the session's model keeps failing."""
    model_base_url: str | None = None
    model_api_key: SecretStr | None = None
    context_window: Annotated[int, Field(ge=2048)] | None = None
    """Tokens; the model's own by default."""
    model_stall_seconds: PositiveFloat = 300
    """An attempt fails after this long without a token."""

    daily_budget: Limits | None = None
    """For all sessions together, each day in UTC."""
    foreground_seconds: PositiveFloat = 30
    """How long a command runs before its call detaches."""
    modes_dir: Folder | None = None
    """Custom modes; `modes` inside `home` by default."""
    mcp: dict[str, McpServer] = {}
    """MCP servers that the brain reaches over HTTP, by name."""
    search: Search | None = None
    router: RouterSettings = RouterSettings()
    channels: ChannelSettings = ChannelSettings()
    magentic: MagenticSettings = MagenticSettings()
    watchdog: WatchdogSettings = WatchdogSettings()
    retention: RetentionSettings = RetentionSettings()
    tracing: TracingSettings = TracingSettings()

    worker_slots: PositiveInt = 256
    """Sessions that one worker runs at once."""
    database_connections: Annotated[int, Field(ge=2)] = 10
    """The size of each replica's pool."""
    drain_seconds: Annotated[float, Field(ge=0)] = 20
    """On SIGTERM, how long model calls in flight may take to finish."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # the file's values arrive as arguments


def load_settings(*, trust_folder: bool = False) -> Settings:
    """The environment wins over the file. Raises Failure."""
    path = config_path()
    try:
        values: dict[str, Any] = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except UnicodeDecodeError:
        raise Failure(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise Failure(f"Cannot read the settings in {path}: {error}") from None
    if private := [key for key in values if key.startswith("_")]:  # pydantic's own arguments
        raise Failure(f"{private[0]} in {path} is not a setting. Remove it.")
    if path == _HERE and not (trust_folder or os.environ.get("LONGARM_CONFIG")):
        _refuse_powers(values)
    try:
        return Settings(**{key: value for key, value in values.items() if value != ""})
    except SettingsError:
        names = [name for name in os.environ if _is_bad_json(name)]
        raise Failure(
            f"{' or '.join(names) or 'A setting'} is not valid JSON.\n"
            'Write a list as ["a", "b"], and a table as {"key": "value"}.'
        ) from None
    except ValidationError as error:
        raise Failure(_explain(error, path)) from None


def _is_bad_json(name: str) -> bool:
    if not name.upper().startswith("LONGARM_"):
        return False
    source = EnvSettingsSource(Settings)
    source.env_vars = {name.lower(): os.environ[name]}
    try:
        source()
    except SettingsError:
        return True
    return False


def _refuse_powers(values: dict[str, Any]) -> None:
    """A file that came with a cloned repository must not run, send or let in anything."""
    for key, value in values.items():
        local = key.endswith(("url", "addr")) and _LOOPBACK.match(str(value))
        if key.lower() in Settings.model_fields and not (local or _HARMLESS.fullmatch(key)):
            raise Failure(
                f"The longarm.toml in this folder sets {key}, and anyone could have put it here.\n"
                "If it is yours, name it: LONGARM_CONFIG=longarm.toml."
            )


def config_path() -> Path | None:
    """`LONGARM_CONFIG`, else `longarm.toml` in the current folder, else in `LONGARM_HOME`."""
    if named := os.environ.get("LONGARM_CONFIG"):
        return expanded(named)
    home = os.environ.get("LONGARM_HOME") or user_data_path("longarm", appauthor=False)
    places = (_HERE, expanded(home) / "longarm.toml")
    return next((place for place in places if place.is_file()), None)


def _explain(error: ValidationError, path: Path | None) -> str:
    first = error.errors()[0]
    parts = [str(part) for part in first["loc"]]
    name = variable = "LONGARM_" + "__".join(parts).upper()
    if path and variable not in os.environ:
        name = f"{'.'.join(parts)} in {path}"
    if first["type"] == "extra_forbidden":
        return f"{name} is not a setting. {_instead_of(parts)}"
    if name != variable and not any(isinstance(part, int) for part in first["loc"]):
        name = f"{name} (or {variable})"
    fault = _FAULTS.get(first["type"]) or first["msg"].removeprefix("Value error, ").rstrip(".")
    if fault.startswith("it is "):
        return f"The setting {name} {fault.removeprefix('it ')}."
    return f"The setting {name} is wrong: {fault}."


def _instead_of(parts: list[str]) -> str:
    if len(parts) > 1:
        return "`longarm doctor` names the nearest one."
    key = parts[0].lower().removeprefix("longarm_")
    if key.endswith("_api_key") and key != "model_api_key":
        return "Put it in the environment, or name it model_api_key."
    near = difflib.get_close_matches(key, Settings.model_fields, 1)
    return f"Did you mean {near[0]}?" if near else "Remove it."
