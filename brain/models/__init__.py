"""Models: one adapter a wire protocol, with providers and their quirks as data."""
