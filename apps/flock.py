"""Paint flocks, or play tracks: `/apps?lab=flock`, or alone, `panel serve apps/flock.py`."""

from sdnlab.lab import FlockLab, lab_page

lab = lab_page(FlockLab)  # keywords set its parameters, unless the visitor's link does
lab.servable()
