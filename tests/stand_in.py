"""A stand-in for a GPU. It holds real values, keeps CUDA's or MPS's rules, and counts its work.

    with stand_in("mps") as card:
        model.to(card.device).predict(cloud)
    card.operations, card.waits

Its tensors are neither `is_cpu` nor `is_cuda`, so kernels take their torch path; under MPS's rules
they are `is_mps`. It shows nothing about speed, rounding, autocast, Triton or NCCL.

With `graphs=True` it also has CUDA's graphs: a replay repeats the captured operations on the same
memory, and a wait or an upload spoils a capture.

Importing this module makes it torch's accelerator for the rest of the process, which torch cannot
have beside a real one. So where there is a real card, its tests skip.
"""

import traceback
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torchgen
import yaml
from torch.optim import optimizer
from torch.utils import _foreach_utils, backend_registration

RULES = ("cuda", "mps")
NAME = "standin"
REAL_CARD = torch.cuda.is_available() or torch.backends.mps.is_available()
HAS_BACKENDS = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"}
_LOOKS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_CHECKS = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "histc"}
_OUTSIDE = str(Path(torch.__file__).parent), __file__
_ALLOCATING = {"empty_like", "new_empty", "new_empty_strided", "_unsafe_view"}


class Fault(AssertionError):
    """A real card would have refused this."""


@dataclass
class Card:
    rules: str
    device: torch.device
    used: Counter = field(default_factory=Counter)
    """How often each operation ran. Views and allocations launch nothing, and do not count."""
    waits: list[str] = field(default_factory=list)
    """Each place at which the host needed a value or a shape from the card."""
    uploads: list[str] = field(default_factory=list)
    """Each place at which the host sent a tensor."""
    stalls: list[str] = field(default_factory=list)
    """Those uploads that came behind queued work, for which a real copy would wait."""
    busy: bool = False
    graphs: bool = False
    capture: "_Graph | None" = None
    generators: dict = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    @property
    def operations(self):
        return self.used.total()

    def reset(self):
        """Start the counts again."""
        for count in (self.used, self.waits, self.uploads, self.stalls):
            count.clear()
        self.busy = False

    def upload(self, blocking=True):
        self.uploads.append(_place())
        if blocking:
            self.stalls += self.uploads[-1:] * self.busy
            self.busy = False
        if self.capture:
            self.capture.spoil()

    def refuse(self, reason):
        self.faults.append(Fault(f"{reason}, at {_place()}"))
        if torch._C._current_graph_task_id() == -1:  # in a backward pass, torch would abort
            raise self.faults[-1]


_cards = []


@contextmanager
def stand_in(rules, *, graphs=False):
    """Meanwhile the device is there, for every thread. A fault that was caught is raised again."""
    if not HAS_BACKENDS:
        pytest.skip("this torch cannot add a device in Python")
    if REAL_CARD:
        pytest.skip("there is a real card: run `python -m benchmarks.card`")
    assert rules in RULES
    _cards.append(card := Card(rules, torch.device(NAME, 0), graphs=graphs))
    # By default the optimisers join their tensors' operations on CUDA, and not on MPS.
    joined = (optimizer._foreach_supported_types, _foreach_utils._foreach_supported_types)
    for kinds in joined if rules == "cuda" else ():
        kinds.append(OnCard)
    try:
        with torch.autograd.set_multithreading_enabled(False), patch("torch.Generator", _Generator):
            yield card
    finally:
        _cards.pop()
        for kinds in joined if rules == "cuda" else ():
            kinds.remove(OnCard)
    if card.faults:
        raise card.faults[0]


class OnCard(torch.Tensor):
    """A tensor of the stand-in device, whose values lie in the CPU tensor `values_held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        with torch.inference_mode(held.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls,
                held.shape,
                held.stride(),
                held.storage_offset(),
                dtype=held.dtype,
                device=torch.device(NAME, 0),
            )
        tensor.values_held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    @property
    def is_mps(self):
        return _cards[-1].rules == "mps"

    def numpy(self, *, force=False):
        if not force:
            _cards[-1].refuse("NumPy cannot see a tensor on a card")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __repr__(self):
        return f"OnCard({self.values_held!r})"


class _Generator(torch.Generator):
    """It gives the CPU's numbers on either device."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)
        if self._device.type == NAME:  # operations get another Python object for it
            _cards[-1].generators[self._cdata] = self

    @property
    def device(self):
        return self._device


class _Graph:
    """A capture runs its operations, to learn their shapes, and undoes them at its end."""

    def capture_begin(self, pool, capture_error_mode):
        self.calls, self.undo, self.error = [], [], None
        self.random_state, _cards[-1].capture = torch.get_rng_state(), self

    def record(self, operation, args, kwargs):
        def frozen(value):
            return value.detach() if isinstance(value, torch.Tensor) else value

        call = operation, *tree_map(frozen, (args, kwargs))
        given = dict(zip((a.name for a in operation._schema.arguments), call[1], strict=False))
        for argument in operation._schema.arguments:
            is_statistic = argument.name.startswith("running_")  # which no schema owns up to
            if is_statistic or (argument.alias_info and argument.alias_info.is_write):
                written = tree_leaves((given | call[2])[argument.name])
                self.undo += [(tensor, tensor.clone()) for tensor in written]
        result = operation(*args, **kwargs)
        if "empty" in operation.name():
            return result.zero_()  # so that indices which the host has yet to write are in range
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            self.calls.append((*call, tree_map(frozen, result)))
        return result

    def spoil(self):
        self.error = RuntimeError(f"operation not permitted when stream is capturing: {_place()}")
        if torch._C._current_graph_task_id() == -1:
            raise self.error

    def capture_end(self):
        _cards[-1].capture = None
        torch.set_rng_state(self.random_state)
        for tensor, old in reversed(self.undo):
            tensor.copy_(old)
        if self.error:
            raise self.error

    def replay(self):
        _cards[-1].used["replay"] += 1
        _cards[-1].busy = True
        for operation, args, kwargs, result in self.calls:
            found = tree_leaves(operation(*args, **kwargs))
            for slot, value in zip(tree_leaves(result), found, strict=True):
                if isinstance(slot, torch.Tensor) and slot.data_ptr() != value.data_ptr():
                    slot.copy_(value)


def _run(operation, args, kwargs):
    name, card = operation.overloadpacket.__name__, _cards[-1]
    if name == "_has_compatible_shallow_copy_type":  # `Module.to` must make new parameters
        return False
    if _is_composite(operation):  # these arrive whole in inference mode
        return operation.decompose(*args, **kwargs)
    given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    target = args[0].device if name == "copy_" else kwargs.get("device")
    stays = target is None or torch.device(target).type == NAME
    _check(card, operation, args, kwargs, given)

    plain_args, plain_kwargs = tree_map(_held, (args, kwargs))
    if kwargs.get("device") is not None:
        plain_kwargs |= {"device": torch.device("cpu"), "pin_memory": False}
    if card.capture:
        result = card.capture.record(operation, plain_args, plain_kwargs)
    else:
        result = operation(*plain_args, **plain_kwargs)
    if stays:
        _check_types(card, tree_leaves(result))
    _count(card, operation, args, kwargs, stays)

    written = {id(_held(tensor)): tensor for tensor in given if operation._schema.is_mutable}

    def returned(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in written:
            return OnCard(value) if stays else value
        tensor = written[id(value)]
        if (tensor.shape, tensor.stride()) != (value.shape, value.stride()):  # `squeeze_`, `out=`
            with torch._C._DisableTorchDispatch():
                tensor.data = OnCard(value)
        return tensor

    return tree_map(returned, result)


def tree_map(function, value):
    """As torch's own, for the few containers that operations take, in a tenth of the time."""
    if isinstance(value, (tuple, list)):
        return type(value)([tree_map(function, each) for each in value])
    if isinstance(value, dict):
        return {name: tree_map(function, each) for name, each in value.items()}
    return function(value)


def tree_leaves(value):
    leaves = []
    tree_map(leaves.append, value)
    return leaves


def _held(value):
    return value.values_held if isinstance(value, OnCard) else value


def _check(card, operation, args, kwargs, given):
    name = operation.overloadpacket.__name__
    strays = [tensor for tensor in given if not isinstance(tensor, OnCard)]
    if name in _INDEXING and isinstance(args[0], OnCard):  # indices may come from the host
        strays = [tensor for tensor in strays if not any(tensor is index for index in args[1])]
    if name != "copy_":
        changed = operation._schema.is_mutable and any(tensor is args[0] for tensor in strays)
        if changed or any(tensor.ndim or name in {"cat", "stack"} for tensor in strays):
            card.refuse(f"{operation} mixes tensors on the card with tensors on the CPU")
    if (draws := kwargs.get("generator")) is not None and draws._cdata not in card.generators:
        card.refuse(f"{operation} draws on the card from a generator of the CPU")
    if card.rules == "cuda" and name in _PRODUCTS and not given[-1].is_floating_point():
        card.refuse(f"CUDA has no {name} of integers")
    if operation.name().removeprefix("aten::") in _without_kernel(card.rules.upper()):
        card.refuse(f"{card.rules.upper()} has no kernel for {operation}")
    if name == "copy_" and isinstance(args[1], OnCard):
        _check_types(card, [args[0]])
    if name == "_to_copy" and kwargs.get("dtype"):  # even on its way to the CPU
        _check_types(card, [torch.empty(0, dtype=kwargs["dtype"], device="cpu")])


def _check_types(card, values):
    wide = (torch.float64, torch.complex128)
    if card.rules == "mps" and any(getattr(value, "dtype", None) in wide for value in values):
        card.refuse("MPS has no float64")


def _count(card, operation, args, kwargs, stays):
    name = operation.overloadpacket.__name__
    if operation.is_view or torch.Tag.inplace_view in operation.tags or name in _ALLOCATING:
        return
    card.used[name] += 1
    if name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        masks = [i for i in indices if isinstance(i, OnCard) and i.dtype == torch.bool]
        fills = name != "index" and args[2].numel() == 1 and len(indices) == 1  # a `masked_fill_`
        waits = bool(masks) and not fills
        if not all(isinstance(index, OnCard) for index in indices):
            card.upload()
    elif name == "repeat_interleave":
        waits = kwargs.get("output_size") is None
    elif name == "copy_" and not isinstance(args[1], OnCard):
        card.upload(blocking=args[2:] != (True,))
        return
    else:
        looks = _LOOKS.intersection(operation.tags) or name in _CHECKS or "unique" in name
        waits = looks or not stays
    card.busy = not waits
    if waits:
        card.waits.append(_place())
        if card.capture:
            card.capture.spoil()


def _place():
    """The innermost line that is neither torch's nor this module's."""
    for frame, line in traceback.walk_stack(None):
        if not frame.f_code.co_filename.startswith(_OUTSIDE):
            return f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{line}"
    return "the backward pass"


@cache
def _is_composite(operation):
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    name = operation.name()
    return name.startswith("aten::") and has(name, "CompositeImplicitAutograd")


@cache
def _operations():
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(table.read_text(encoding="utf-8"), yaml.CSafeLoader)
    return {entry["func"].partition("(")[0]: entry for entry in entries}


@cache
def _without_kernel(backend):
    """The operations to which torch's own table gives kernels, but none for this backend."""
    missing = set()
    for name, entry in _operations().items():
        delegate = _operations().get(entry.get("structured_delegate"), {})
        lines = [*entry.get("dispatch", ()), *delegate.get("dispatch", ())]
        keys = {key.strip() for line in lines for key in line.split(",")}
        generated = "ufunc_inner_loop" in entry | delegate and backend == "CUDA"
        shared = generated or any(key.startswith("Composite") for key in keys)
        if "CPU" in keys and backend not in keys and not shared:
            missing.add(name)
    return missing


class _Module(backend_registration._DummyBackendModule if HAS_BACKENDS else object):
    """`torch.standin`. Random numbers come from the CPU's generator."""

    _initialized = True

    def is_available(self):
        return bool(_cards)

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def synchronize(self, device=None):
        _cards[-1].waits.append(_place())

    @contextmanager
    def device(self, index):
        yield

    def __getattr__(self, name):
        if name in _FOR_GRAPHS and _cards and _cards[-1].graphs:
            return _FOR_GRAPHS[name]
        raise AttributeError(name)


_FOR_GRAPHS = {
    "CUDAGraph": _Graph,
    "Stream": str,
    "stream": nullcontext,
    "mem_get_info": lambda: (1 << 30, 1 << 30),
    **dict.fromkeys(["graph_pool_handle", "empty_cache", "memory_reserved"], int),
}


def _made(operation):
    """The kernel of an operation that makes a tensor on the card from none."""

    def kernel(*args, **kwargs):
        if not _cards:
            raise RuntimeError("the stand-in is there only inside `with stand_in(...)`")
        held = operation(*args, **kwargs | {"device": torch.device("cpu")})
        _check_types(_cards[-1], [held])
        return OnCard(held)

    return kernel


def _copy(source, target, non_blocking=False):
    """`torch.tensor(..., device=...)` comes this way, past `__torch_dispatch__`."""
    return _run(torch.ops.aten.copy_.default, (target, source), {})


if HAS_BACKENDS and not REAL_CARD:
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    _kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
    _kernels.impl("empty.memory_format", _made(torch.ops.aten.empty.memory_format))
    _kernels.impl("empty_strided", _made(torch.ops.aten.empty_strided.default))
    _kernels.impl("_copy_from", _copy)
