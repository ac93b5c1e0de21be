"""Keeping data: backups, restores and retention."""
