"""Rooms: a lecturer sends scenes and a model to a class, which sends drawings back."""
