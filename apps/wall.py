"""A room's wall of drawings: `/apps?lab=wall`."""

from sdnlab.lab import lab_page
from sdnlab.lab.room.lab import WallLab

lab_page(WallLab).servable()
