"""Sources of triggers, and the way back for replies."""
