"""`panel serve apps/` runs only this file. It runs NAME.py, beside it, for `/apps?lab=NAME`."""

from pathlib import Path

from bokeh.io import curdoc

from sdnlab.lab import open_page

open_page(curdoc(), Path(__file__).parent)
