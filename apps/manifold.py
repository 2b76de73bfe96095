"""Explore a VAE's codes: `/apps?lab=manifold`, or alone, `panel serve apps/manifold.py`."""

from sdnlab.lab import ManifoldLab, lab_page

lab = lab_page(ManifoldLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
