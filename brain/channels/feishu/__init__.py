"""Feishu and Lark: direct messages, mentions, threads and watched groups."""
