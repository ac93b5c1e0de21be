"""Slack: direct messages, mentions, threads and watched channels."""
