"""Checks sdnlab on a GPU against the CPU, and times it there. Needs only torch and NumPy."""
