"""Draw a digit, or drop a shape: `/apps?lab=classify`, or alone, `panel serve apps/classify.py`."""

from sdnlab.lab import ClassifyLab, lab_page

lab = lab_page(ClassifyLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
