"""Run a cloud down an energy: `/apps?lab=flow`, or alone, `panel serve apps/flow.py`."""

from sdnlab.lab import FlowLab, lab_page

lab = lab_page(FlowLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
