"""The built-in modes."""
