"""What a call costs, from the price list that ships inside genai-prices."""

from collections.abc import Callable

from brain.models.providers import Endpoint

Pricing = Callable[[int, int, int, int], float]
"""US dollars for the input, output, cache-read and cache-write tokens."""


def load_pricing(endpoint: Endpoint) -> Pricing | None:
    """None for a model with no known price. Slow the first time, so call it in a thread."""
    provider = endpoint.provider.prices
    if provider is None:
        return None
    from genai_prices import Usage, calc_price

    def price(input_: int, output: int, cache_read: int, cache_write: int) -> float:
        usage = Usage(
            input_tokens=input_,
            output_tokens=output,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        return float(calc_price(usage, endpoint.model, provider_id=provider).total_price)

    try:
        price(0, 0, 0, 0)
    except LookupError:
        return None
    return price
