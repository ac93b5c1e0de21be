"""The agent loop.

`state` folds a session's events, `decide` names the next action, and `driver` performs it and
appends what happened. Recovery is no special path: a new worker folds and decides.
"""
