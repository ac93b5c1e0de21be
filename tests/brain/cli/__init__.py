"""A package, so that the shared deployment ends with these tests."""
