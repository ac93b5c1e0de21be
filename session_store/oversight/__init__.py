"""What the watchdog reads, and the record of what it does."""

POOL = "watchdog"
"""The role of its process, and the pool of its sessions, which no worker claims."""
