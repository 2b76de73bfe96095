"""Any block, applied again and again to its own result."""

from collections import deque
from collections.abc import Callable, Iterator

from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least

Step = Callable[[Measure], Measure]


def trajectory(step: Step, cloud: Measure, steps: int) -> Iterator[Measure]:
    """`cloud`, and then the state after each of `steps` steps, computed as they are asked for."""
    at_least(0, steps=steps)
    yield cloud
    for _ in range(steps):
        yield (cloud := step(cloud))


def rollout(step: Step, cloud: Measure, steps: int) -> Measure:
    """The state after `steps` steps. Gradients flow through all of them."""
    return deque(trajectory(step, cloud, steps), maxlen=1)[0]
