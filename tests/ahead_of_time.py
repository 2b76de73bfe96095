"""Compiles Triton kernels for cards that are not there, with the arguments that a call gives them.

A process has either Triton's interpreter or its compiler, so the compiler gets one of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

CARDS = (80, 90)


def compile_launches(call):
    """Compiles each kernel that `call()` launches, and gives the (name, card) of each binary."""
    from triton.runtime.jit import KernelInterface

    launches, launcher = [], KernelInterface.__getitem__

    def recording(kernel, grid):
        def launch(*arguments, **options):
            place = kernel.fn.__module__, kernel.fn.__name__
            launches.append(json.dumps([*place, arguments, options], default=_describe))
            return launcher(kernel, grid)(*arguments, **options)

        return launch

    with mock.patch.object(KernelInterface, "__getitem__", recording):
        call()
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, "-m", __spec__.name],
            input="\n".join(dict.fromkeys(launches)),
            env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": cache},
            cwd=Path(__file__).parent.parent,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, done.stderr
    return {(name, int(card)) for name, card in map(str.split, done.stdout.splitlines())}


def _describe(tensor):
    return {"dtype": str(tensor.dtype).removeprefix("torch.")}


def _restore(entry):
    return getattr(torch, entry["dtype"]) if list(entry) == ["dtype"] else entry


def _compile(launches):
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    for card in CARDS:
        driver.set_active(
            SimpleNamespace(
                get_current_device=lambda card=card: card,
                get_current_stream=lambda device: 0,
                get_current_target=lambda card=card: GPUTarget("cuda", card, 32),
            )
        )
        for module, name, arguments, options in launches:
            kernel = getattr(import_module(module), name)
            binary = kernel.warmup(*arguments, grid=(1,), **options)
            assert binary.asm["cubin"] and f".target sm_{card}" in binary.asm["ptx"]
            assert binary.metadata.shared <= 48 << 10, "more shared memory than every card has"
            print(name, card)


if __name__ == "__main__":
    _compile([json.loads(line, object_hook=_restore) for line in sys.stdin])
