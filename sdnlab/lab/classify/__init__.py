"""The Classify lab."""
