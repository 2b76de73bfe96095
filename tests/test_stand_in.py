"""The stand-in device gives the CPU's values, catches each kind of fault, and counts rightly."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from tests.stand_in import RULES, Fault, stand_in

EVERYWHERE = {
    "mixes": lambda x: x + torch.ones(4),
    "mixes tensors": lambda x: torch.ones(4)[x.argmax(0, keepdim=True)],
    "mixes tensors on": lambda x: torch.zeros(()).add_(x.sum()),
    "mixes tensors on the": lambda x: x.gather(0, torch.tensor([0])),
    "NumPy": lambda x: x.numpy(),
    "NumPy cannot": np.asarray,
    "generator": lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
}
ONLY = {
    ("mps", "float64"): lambda x: x.double(),
    ("mps", "no float64"): lambda x: x.to("cpu", torch.float64),
    ("mps", "has no float64"): lambda x: torch.ones(2, dtype=torch.float64).to(x.device),
    ("mps", "MPS has no float64"): lambda x: x.sum(dtype=torch.float64),
    ("mps", "no kernel"): torch.special.ndtri,
    ("cuda", "integers"): lambda x: x.long()[None] @ x.long()[:, None],
}


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("reason", EVERYWHERE)
def test_what_no_card_allows_is_a_fault(rules, reason):
    with pytest.raises(Fault, match=reason), stand_in(rules) as card:
        EVERYWHERE[reason](torch.rand(4, device=card.device))


@pytest.mark.parametrize(("rules", "reason"), ONLY)
def test_each_card_has_rules_of_its_own(rules, reason):
    with stand_in(*set(RULES) - {rules}) as card:
        ONLY[rules, reason](torch.rand(4, device=card.device))
    with pytest.raises(Fault, match=f"{reason}.*test_stand_in.py"), stand_in(rules) as card:
        ONLY[rules, reason](torch.rand(4, device=card.device))


def test_a_fault_cannot_be_swallowed():
    with pytest.raises(Fault), stand_in("mps") as card, suppress(Exception):
        torch.ones(2, device=card.device).double()


def test_a_fault_of_the_backward_pass_is_found():
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    with pytest.raises(Fault, match="float64"), stand_in("mps") as card:
        y = x.to(card.device, torch.float32)
        assert not card.faults
        y.sum().backward()


@pytest.mark.parametrize(
    ("work", "operations", "waits"),
    [
        (lambda x: (x.view(2, 2).T * torch.tensor(2.0)).sum(), 2, 0),
        (lambda x: x[torch.tensor([0, 1])], 1, 0),
        (lambda x: x.sum().item(), 2, 1),
        (lambda x: bool(x[0]), 1, 1),
        (lambda x: x.tolist(), 1, 1),
        (lambda x: x.cpu(), 1, 1),
        (lambda x: x[x > 0.5], 2, 1),
        (lambda x: x.nonzero(), 1, 1),
        (lambda x: x.unique(), 1, 1),
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_operations_and_waits_are_counted(work, operations, waits, mode):
    values = torch.rand(4)
    with stand_in("cuda") as card:
        x = values.to(card.device)
        assert len(card.uploads) == 1
        card.reset()
        with mode():
            found = work(x)
        assert (card.operations, len(card.waits)) == (operations, waits)
        assert_close(found.cpu() if torch.is_tensor(found) else found, work(values))


def test_an_upload_stalls_only_behind_queued_work():
    with stand_in("cuda") as card:
        x, y = (torch.ones(2).to(card.device) for _ in range(2))
        assert not card.stalls
        (x + y).new_tensor([1.0])
        assert (len(card.uploads), len(card.stalls)) == (3, 1)


def test_the_cards_generator_draws_the_cpus_numbers():
    def drawn(device):
        return torch.randn(3, device=device, generator=torch.Generator(device).manual_seed(1))

    with stand_in("mps") as card:
        assert_close(drawn(card.device).cpu(), drawn("cpu"))


def learnt(network, device):
    network = copy.deepcopy(network.to(device))
    adam = torch.optim.AdamW(network.parameters())
    for _ in range(2):
        x = torch.tensor([[1.0, 2], [3, 5]], device=device) + torch.arange(2, device=device)
        x[0].mul_(torch.linspace(1, 2, 2, device=device) @ torch.eye(2, device=device))
        checkpoint(network, x, use_reentrant=False).square().sum().unsqueeze_(0)[0].backward()
        adam.step()
    return [weight.detach().cpu() for weight in network.parameters()]


@pytest.mark.parametrize("rules", RULES)
def test_a_network_learns_as_on_the_cpu_in_any_thread(rules):
    network = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.LayerNorm(3))
    expected = learnt(network, "cpu")
    with stand_in(rules) as card, ThreadPoolExecutor() as pool:
        assert_close(learnt(network, card.device), expected)
        assert_close(pool.submit(learnt, network, card.device).result(), expected)
        assert card.used["native_layer_norm_backward"] == 4
