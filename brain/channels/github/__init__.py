"""GitHub: issues, pull requests, reviews and CI results."""
