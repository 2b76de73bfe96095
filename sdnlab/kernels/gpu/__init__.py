"""Triton kernels for CUDA, and `Kernel`, which decides whether one runs.

Every other module here imports Triton, so it is imported only inside a kernel's `fast` function.
"""

from sdnlab.kernels.gpu.kernel import Kernel

MOST_AXES = 32
"""The highest dimension for the kernels of `pairs`, which keep a sum for each axis in registers."""

__all__ = ["MOST_AXES", "Kernel"]
