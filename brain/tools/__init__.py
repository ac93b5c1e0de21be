"""The built-in tools. Those that work on a device only describe a job."""
