"""One's own energy in the Flow lab: the numbers in it, and the energy at other values of them."""

import copy
import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Real
from operator import add
from typing import Any, NamedTuple

import param
import torch
from cachetools import LRUCache, cached

from sdnlab.dynamics import Energy, Gaussian, Morse, Pairs, Potential, PowerLaw
from sdnlab.dynamics.energy import Sum
from sdnlab.errors import InputError
from sdnlab.measure import Measure

Build = Callable[[Mapping[str, float]], Any]


@dataclass(frozen=True, eq=False)
class Tunable:
    numbers: dict[str, param.Number]
    """Each with its first value, and a slider's range."""
    build: Build
    targets: list[Measure] = field(default_factory=list)
    given: object = None
    """What it was made from, which is kept so that no other object takes its id."""

    def at(self, values: Mapping[str, float]) -> "Tuned":
        if unknown := values.keys() - self.numbers.keys():
            known = ", ".join(self.numbers) or "none"
            raise InputError(f"the energy has no number {min(unknown)!r}; it has {known}")
        return Tuned(
            self, tuple(values.get(k, number.default) for k, number in self.numbers.items())
        )


class Tuned(NamedTuple):
    tunable: Tunable
    values: tuple[float, ...]

    def energy(self) -> Energy:
        return self.tunable.build(dict(zip(self.tunable.numbers, self.values, strict=True)))


@cached(LRUCache(64), key=id, lock=threading.Lock())  # a dataclass may have no hash
def tunable(given: Any) -> Tunable:
    """Return the numbers in an `Energy`, or in the defaults of a function that gives one."""
    if isinstance(given, Energy):
        found = _of_energy(given)
    else:
        try:
            numbers = _defaults(given)
            first = given(**{name: number.default for name, number in numbers.items()})
        except (TypeError, ValueError) as error:
            raise InputError(f"{_EXPECTED}: {error}") from None
        if not isinstance(first, Energy):
            raise InputError(f"{_EXPECTED}, but it gives a {type(first).__name__}")
        found = Tunable(numbers, lambda values: given(**values), _of_energy(first).targets)
    probe = Measure(torch.randn(5, 2, generator=torch.Generator().manual_seed(0)))
    found.at({}).energy().field(probe)  # so that a fault shows where the lab is made
    return replace(found, given=given)


_EXPECTED = "expected an Energy, such as Pairs(F), or a function that gives one from its defaults"


def _of_energy(energy: Any) -> Tunable:
    kind: Any = type(energy)
    if kind is Sum:
        return _of_sum(energy)
    if kind in (Pairs, Potential):
        inner = _of_function(energy.f if kind is Pairs else energy.v)
        return Tunable(inner.numbers, lambda values: kind(inner.build(values)))
    if kind in (PowerLaw, Gaussian, Morse):
        first, last = energy.terms[0], energy.terms[-1]
        arguments = {
            PowerLaw: {"attraction": first.p, "repulsion": last.p},
            Gaussian: {"width": first.p, "strength": -first.weight},
            Morse: {"repulsion": first.weight, "core": first.p, "reach": last.p},
        }[kind]
        fixed = {"softening": energy.softening} if kind is PowerLaw else {}
        bounds = (0, 5) if kind is PowerLaw else None
        numbers = {name: _number(name, float(value), bounds) for name, value in arguments.items()}
        return Tunable(numbers, lambda values: kind(**values, **fixed))
    target = getattr(energy, "target", None)
    found = _of_object(energy)
    return Tunable(found.numbers, found.build, [target] if isinstance(target, Measure) else [])


def _of_sum(energy: Sum) -> Tunable:
    """Find the numbers of all terms. A name that an earlier one has taken gets a count."""
    numbers: dict[str, param.Number] = {}
    terms = []

    def listed(name: str, number: param.Number) -> str:
        names = (f"{name}_{k}" if k > 1 else name for k in range(1, 999))
        free = next(name for name in names if name not in numbers)
        numbers[free] = _number(free, number.default, number.bounds)
        return free

    for weight, part in energy.parts:
        inner = _of_energy(part)
        factor = listed("weight", _number("weight", weight)) if weight != 1 else None
        terms.append((factor, inner, {k: listed(k, number) for k, number in inner.numbers.items()}))

    def build(values: Mapping[str, float]) -> Energy:
        scaled = (
            (values[factor] if factor else 1)
            * inner.build({k: values[v] for k, v in names.items()})
            for factor, inner, names in terms
        )
        return reduce(add, scaled)

    return Tunable(numbers, build, [target for _, inner, _ in terms for target in inner.targets])


def _of_function(f: Any) -> Tunable:
    if not (inspect.isroutine(f) or isinstance(f, partial)):
        return _of_object(f)
    numbers = {} if inspect.isbuiltin(f) else _defaults(f)
    return Tunable(numbers, lambda values: partial(f, **values))


def _of_object(thing: Any) -> Tunable:
    """Find an object's param numbers, or else the arguments that it keeps as attributes."""
    if isinstance(thing, param.Parameterized):
        fields = {k: v for k, v in thing.param.objects().items() if isinstance(v, param.Number)}
        numbers = {k: _number(k, getattr(thing, k), v.get_soft_bounds()) for k, v in fields.items()}
        return Tunable(numbers, lambda values: _with(copy.deepcopy(thing), values))
    names = [*inspect.signature(type(thing).__init__).parameters][1:]
    kept = {name: getattr(thing, name) for name in names if hasattr(thing, name)}
    numbers = {k: _number(k, v) for k, v in kept.items() if _is_number(v) and k != "tolerance"}
    if len(kept) == len(names) and not isinstance(thing, torch.nn.Module):
        return Tunable(numbers, lambda values: type(thing)(**kept | dict(values)))
    return Tunable(numbers, lambda values: _with(copy.copy(thing), values))


def _with(thing: Any, values: Mapping[str, float]) -> Any:
    for name, value in values.items():
        setattr(thing, name, value)
    return thing


def _defaults(f: Callable) -> dict[str, param.Number]:
    given = {name: part.default for name, part in inspect.signature(f).parameters.items()}
    return {name: _number(name, value) for name, value in given.items() if _is_number(value)}


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _number(name: str, value: float, bounds: tuple | None = None) -> param.Number:
    """Return a slider's number. Without bounds, it runs from a tenth to four times its value."""
    usual = sorted([value / 10, value * 4]) if value else [0, 1]
    low, high = (usual[k] if end is None else end for k, end in enumerate(bounds or (None, None)))
    step = 10.0 ** torch.tensor((high - low) / 30).log10().floor().item()
    label = name.replace("_", " ").capitalize()
    return param.Number(value, bounds=(min(low, value), max(high, value)), step=step, label=label)
