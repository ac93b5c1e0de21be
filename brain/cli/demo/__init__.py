"""`longarm demo`."""
