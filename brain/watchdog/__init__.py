"""The control loop outside the system."""
