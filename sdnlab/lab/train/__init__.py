"""The Train lab."""
