"""What a provider's refusal means: try again, compact, or stop and tell the owner."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import orjson

from brain.models.providers import Endpoint
from brain.models.types import ModelError

LONGEST_WAIT = 3600.0
_QUOTED = 500

_NO_BALANCE = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|billing_error"
    r"|billing_hard_limit|reached your specified [\w ]{,30}usage limits",
    re.I,
)
_BAD_KEY = re.compile(
    r"authentication_error|invalid_api_key|api_key_invalid|api key (not valid|expired)"
    r"|pass a valid api key",
    re.I,
)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input) (is )?too long|request_too_large"
    r"|maximum (prompt|model) length|input token count.{,30}exceeds|exceed the configured limit",
    re.I,
)
_WINDOW = re.compile(
    r"(?:(?:context|prompt|model) (?:length|window|size)(?: is only| is| of)? \(?"
    r"|tokens allowed \(?|configured limit of |tokens > |context limit: \d+ \+ \d+ > )"
    r"(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})",
    re.I,
)
_REFUSED = re.compile(r"invalid_request_error|not_found_error|permission_error")


def refusal(
    endpoint: Endpoint, status: int | None, body: bytes, headers: Mapping[str, str]
) -> ModelError:
    """`status` is None for an error inside a stream, which may state one of its own."""
    raw = body[:65_536].decode(errors="replace")
    words, code = _unwrap(raw)
    status = status or code or (400 if _REFUSED.search(raw) else 500)
    said = f"({status}: {quote(endpoint, words) or 'no reason given'})"
    name, variable = endpoint.name, endpoint.key_variable
    if status == 402 or _NO_BALANCE.search(raw):
        fix = "Add credit with the provider, or choose another model."
        return ModelError(f"The account for {name} has no balance {said}. {fix}", "fatal")
    if status == 401 or _BAD_KEY.search(raw):
        fix = f"Set {variable} to a valid key and restart Longarm."
        return ModelError(f"{name} refused the API key {said}. {fix}", "fatal")
    if status == 413 or (status != 429 and _OVERFLOW.search(raw)):
        stated = _WINDOW.search(words)
        window = int(stated[1].replace(",", "")) if stated else None
        return ModelError(f"The request is too long for {name} {said}.", "overflow", window=window)
    if status in (408, 409, 425, 429, 499) or status >= 500:
        wait = _retry_after(headers, raw)
        return ModelError(f"{name} failed {said}.", "transient", retry_after=wait)
    if status == 403:
        fix = f"Check that the key in {variable} may use this model."
    elif status in (404, 405) or status < 400:
        fix = "Check the model's name and LONGARM_MODEL_BASE_URL."
    else:
        fix = "Change what it names, or choose another model."
    return ModelError(f"{name} refused the request {said}. {fix}", "fatal")


def quote(endpoint: Endpoint, text: str) -> str:
    """Another party's words as one short, printable line without the key."""
    if len(endpoint.key) >= 8:  # a placeholder such as `x` is no secret, and is part of many words
        text = text.replace(endpoint.key, "[key]")
    line = " ".join(text.split())[:_QUOTED]
    return "".join(filter(str.isprintable, line))


def _unwrap(raw: str) -> tuple[str, int | None]:
    """The message of an error document, and the HTTP status that it states."""
    try:
        error = orjson.loads(raw)
    except orjson.JSONDecodeError:
        return raw, None
    match error:
        case {"error": inner} | [{"error": inner}]:  # Gemini sends the list
            error = inner
    match error:
        case {"message": str(words)}:
            match error:
                case {"metadata": {"raw": str(upstream)}}:  # OpenRouter's own message says little
                    words = f"{words}: {upstream}"
            code = error.get("code")
            return words, code if isinstance(code, int) and 400 <= code < 600 else None
        case str(words):
            return words, None
    return raw, None


def _retry_after(headers: Mapping[str, str], raw: str) -> float | None:
    delay = re.search(r'"retryDelay":\s*"([\d.]+)s"', raw)  # Gemini says it in the body
    value = headers.get("retry-after") or (delay[1] if delay else "")
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in value:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except (ValueError, OverflowError):
        return None
    return min(max(0.0, seconds), LONGEST_WAIT)
