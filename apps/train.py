"""Train a network: `/apps?lab=train`, or alone, `panel serve apps/train.py`."""

from sdnlab.lab import TrainLab, lab_page

lab = lab_page(TrainLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
