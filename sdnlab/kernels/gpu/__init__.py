"""Triton kernels for CUDA, and `Kernel`, which decides whether one runs.

Every other module here imports Triton, so it is imported only inside a kernel's `fast` function.
"""

from sdnlab.kernels.gpu.kernel import Kernel, launch

MOST_AXES = 32
"""The kernels of `pairs` keep a sum for each axis in registers, and go up to this dimension."""

__all__ = ["MOST_AXES", "Kernel", "launch"]
