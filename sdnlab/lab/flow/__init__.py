"""The Flow lab."""
