"""What the brain tells monitoring systems: metrics and traces."""
