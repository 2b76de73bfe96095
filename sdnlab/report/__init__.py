"""A run's results as one HTML file that needs no network."""

from sdnlab.report.page import write_page

__all__ = ["write_page"]
