"""A Triton kernel runs only where it agrees with its torch path, and its failure is a warning."""

import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from sdnlab import InputWarning, kernels
from sdnlab.kernels.gpu import Kernel


def squaring(fast):
    """A kernel, and the sizes of the calls that reached `fast`. The sample's size is 5."""
    sizes = []

    def counted(x):
        sizes.append(len(x))
        return fast(x)

    def sample(generator):
        return [torch.randn(5, generator=generator).requires_grad_()]

    return Kernel("squares", counted, torch.square, sample), sizes


@pytest.fixture
def forced():
    with kernels.use("triton"), warnings.catch_warnings(action="error"):
        yield


def test_a_sound_kernel_is_checked_once_and_then_used(forced):
    kernel, sizes = squaring(lambda x: x * x)
    state = torch.get_rng_state()
    assert [kernel(torch.full((n,), 3.0)).sum() for n in (2, 3)] == [18, 27]
    assert sizes == [5, 2, 3]
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("path", "dtype", "device"),
    [
        ("auto", torch.float32, "cpu"),
        ("compiled", torch.float32, "cpu"),
        ("torch", torch.float32, "cpu"),
        ("triton", torch.float64, "cpu"),
        ("triton", torch.float32, "meta"),
    ],
)
def test_other_calls_take_the_torch_path(path, dtype, device):
    kernel, sizes = squaring(lambda x: x * x)
    with kernels.use(path):
        assert kernel(torch.ones(2, dtype=dtype, device=device)).shape == (2,)
    assert not sizes


FAULTS = {
    "value": (lambda x: 1.01 * x * x, "differ"),
    "gradient": (lambda x: x * x.detach(), "differ"),
    "NaN": (lambda x: x * torch.nan, "differ"),
    "shape": (lambda x: (x * x)[None], "differ"),
    "import": (lambda x: __import__("no_triton"), "No module named 'no_triton'"),
    "another size": (lambda x: x * x.view(5), "invalid for input of size 2"),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_warns_once_and_takes_the_torch_path(forced, fault, mode):
    fast, cause = FAULTS[fault]
    kernel, sizes = squaring(fast)
    with mode(), pytest.warns(InputWarning, match=f"squares cannot be used on cpu .*{cause}"):
        assert kernel(torch.tensor([2.0, 3])).tolist() == [4, 9]
    assert kernel(torch.tensor([4.0])).tolist() == [16]
    assert 1 not in sizes


def test_the_check_leaves_a_checkpoint_alone(forced):
    kernel, _ = squaring(lambda x: x * x)
    x = torch.tensor([2.0, 3], requires_grad=True)
    checkpoint(kernel, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [4, 6]


def test_a_full_card_is_not_the_kernels_fault(forced):
    def fast(x):
        if len(x) > 5:
            raise torch.OutOfMemoryError
        return x * x

    kernel, _ = squaring(fast)
    with pytest.raises(torch.OutOfMemoryError):
        kernel(torch.ones(6))
    assert kernel.serves(torch.ones(2))


def test_a_right_kernel_is_kept_where_torchs_float32_products_are_rounded(forced):
    def plain(x):
        """As under TF32, only coarser."""
        rounded = x.bfloat16().float() if x.dtype == torch.float32 else x
        return rounded * rounded

    kernel = Kernel("squares", torch.square, plain, lambda g: [torch.randn(99, generator=g)])
    assert kernel.serves(torch.ones(2))
