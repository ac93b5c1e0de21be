"""Providers, their models and their quirks, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from session_store.values import Json


@dataclass(frozen=True, slots=True)
class Family:
    """What the models whose names begin alike have in common."""

    window: int = 128_000
    max_output: int = 16_384
    tool_choices: tuple[str, ...] = ("required", "none")
    """What it obeys besides `auto`."""
    images: bool = True
    """False when in doubt: one image that a model refuses spoils every later request."""
    extra_body: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Provider:
    protocol: str
    """The name of an adapter."""
    base_url: str
    key_variable: str | None = None
    needs_key: bool = True
    url_variable: str | None = None
    """Overrides `base_url`, as it does for the provider's own SDK."""
    default_model: str | None = None
    families: Mapping[str, Family] = field(default_factory=dict)
    """By the beginning of a model's name. The longest match wins."""
    prices: str | None = None
    """The provider's id in genai-prices."""
    output_field: str | None = "max_tokens"
    """Chat Completions: the name of the output limit. None leaves the limit to the server."""
    message_defaults: Json = field(default_factory=dict)
    """Chat Completions: fields that every assistant message must have."""
    call_defaults: Json = field(default_factory=dict)
    """Chat Completions: fields that the first call of every assistant message must have."""

    def family(self, model: str) -> Family:
        matches = [prefix for prefix in self.families if model.startswith(prefix)]
        return self.families[max(matches, key=len)] if matches else Family()


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One model at one provider, with the settings applied: what an adapter is made from."""

    name: str
    """`provider:model`."""
    model: str
    provider: Provider
    family: Family
    base_url: str
    key: str = field(repr=False)
    """Empty if none is set."""
    key_variable: str
    """Where the key came from, or where a missing one belongs."""
    needs_key: bool
    stall_seconds: float


_UNFORCED = ("none",)  # a model that always thinks refuses to be forced into a call

# The order decides the default model when several keys are set.
PROVIDERS: Mapping[str, Provider] = {
    "anthropic": Provider(
        "messages",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        default_model="claude-sonnet-5-5",
        prices="anthropic",
        families={
            "claude-": Family(1_000_000, 32_000, _UNFORCED),
            "claude-haiku-4": Family(200_000, 32_000),
            "claude-sonnet-4": Family(200_000, 32_000),
            "claude-opus-4": Family(200_000, 32_000),
        },
    ),
    "openai": Provider(
        "chat",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        default_model="gpt-5.5",
        prices="openai",
        output_field="max_completion_tokens",
        families={
            "gpt-4.1": Family(1_000_000, 32_000),
            "gpt-5": Family(272_000, 32_000),
            # On this protocol they refuse tools unless reasoning is off.
            "gpt-5.6": Family(922_000, 32_000, extra_body={"reasoning_effort": "none"}),
            "gpt-6": Family(922_000, 32_000, extra_body={"reasoning_effort": "none"}),
        },
    ),
    "deepseek": Provider(
        "chat",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        default_model="deepseek-flash",
        prices="deepseek",
        message_defaults={"reasoning_content": ""},
        families={
            "": Family(1_000_000, 64_000, _UNFORCED, images=False),
            "deepseek-flash": Family(1_000_000, 64_000, _UNFORCED),
        },
    ),
    "gemini": Provider(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        default_model="gemini-3.8-flash",
        prices="google",
        # Google's stand-in for the signature of a call that Gemini did not make.
        call_defaults={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
        families={"gemini-": Family(1_000_000, 32_000)},
    ),
    "openrouter": Provider(
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        default_model="anthropic/claude-sonnet-5.5",
        prices="openrouter",
        families={
            "": Family(images=False),
            "deepseek/": Family(tool_choices=_UNFORCED, images=False),
            "google/gemini-": Family(1_000_000, 32_000),
            "openai/gpt-5": Family(272_000, 32_000),
            "openai/gpt-6": Family(922_000, 32_000),
            "anthropic/": Family(
                200_000, 32_000, _UNFORCED, extra_body={"cache_control": {"type": "ephemeral"}}
            ),
        },
    ),
    # A local server's window is whatever it was started with, so a limit could exceed all of it.
    "ollama": Provider(
        "chat",
        "http://127.0.0.1:11434/v1",
        "OLLAMA_API_KEY",
        needs_key=False,
        output_field=None,
        families={"": Family(32_768, 4096, (), images=False)},
    ),
    "vllm": Provider(
        "chat",
        "http://127.0.0.1:8000/v1",
        "VLLM_API_KEY",
        needs_key=False,
        output_field=None,
        families={"": Family(32_768, 4096, images=False)},
    ),
}
