"""Triton kernels for CUDA, and `Kernel`, which decides whether one runs.

Every other module here imports Triton, so it is imported only inside a kernel's `fast` function.
"""

from sdnlab.kernels.gpu.kernel import Kernel

__all__ = ["Kernel"]
