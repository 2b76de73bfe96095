"""The Flock lab."""
