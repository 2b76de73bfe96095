"""Test the paper's theorems: `/apps?lab=theory`, or alone, `panel serve apps/theory.py`."""

from sdnlab.lab import TheoryLab, lab_page

lab = lab_page(TheoryLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
