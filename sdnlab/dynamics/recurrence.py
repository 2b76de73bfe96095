"""Any block, applied again and again to its own result."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate

from sdnlab.arguments import as_count
from sdnlab.measure import Measure

_MOST_STEPS = 10**9

Step = Callable[[Measure], Measure]


def trajectory(step: Step, cloud: Measure, steps: int) -> Iterator[Measure]:
    """Yield `cloud`, and then the state after each of `steps` steps, computed on demand."""
    turns = range(as_count("steps", steps, 0, _MOST_STEPS))
    return accumulate(turns, lambda state, _: step(state), initial=cloud)


def rollout(step: Step, cloud: Measure, steps: int) -> Measure:
    """Apply `step` that many times, and return the last state.

    Gradients flow through all of them.
    """
    return deque(trajectory(step, cloud, steps), maxlen=1)[0]
