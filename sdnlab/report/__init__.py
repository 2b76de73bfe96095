"""A run's results as one HTML file that needs no network."""

from sdnlab.report.examples import ReportedModel
from sdnlab.report.page import write_page

__all__ = ["ReportedModel", "write_page"]
