"""How orderly a group moves."""

import torch

from sdnlab.measure import Measure


def order(birds: Measure) -> dict[str, float]:
    """Measure the polarisation, milling and spacing of one group of rows (p, v), in 2-D or 3-D.

    Polarisation is the length of the mean heading. Milling is that of the mean of r̂ × v̂ about the
    centre. Both are from 0 to 1. Spacing is the mean distance to the nearest neighbour,
    and NaN for one alone.
    """
    from scipy.spatial import KDTree

    kept = birds.weights > 0
    p, v = birds.points[kept].detach().cpu().double().chunk(2, -1)
    w = birds.weights[kept].detach().cpu().double()
    outward, heading = (
        torch.nn.functional.pad(torch.nn.functional.normalize(x, eps=1e-300), (0, 3 - p.shape[1]))
        for x in (p - w @ p, v)
    )
    nearest = KDTree(p.numpy()).query(p.numpy(), 2)[0][:, 1]
    return {
        "polarisation": (w @ heading).norm().item(),
        "milling": (w @ torch.linalg.cross(outward, heading)).norm().item(),
        "spacing": float(w.numpy() @ nearest) if len(p) > 1 else torch.nan,
    }
