"""Orchestration with task and progress ledgers."""
