"""One agent in front of many tasks."""
