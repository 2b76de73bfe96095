"""Run by `panel serve apps/` for each visitor."""

from bokeh.io import curdoc

from sdnlab.lab import open_page

open_page(curdoc())
