"""The stateless replicas: API, worker and gateway, and the command line that drives them."""
