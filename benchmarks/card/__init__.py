"""Checks sdnlab on a GPU against the CPU, and times it there. It needs no installation."""
