"""What takes longer in the Theory lab: the many runs that make an experiment's chart."""

import numpy as np

from sdnlab.dynamics import Sinkhorn
from sdnlab.lab.components.layers import Lines, Points, segments
from sdnlab.lab.components.readings import figure, table
from sdnlab.lab.concurrency.cache import CacheKey, shared
from sdnlab.lab.theory.experiments import DOT, Result, cloud_of
from sdnlab.lab.theory.settings import BLURS, NODES, TheorySettings
from sdnlab.measure import Measure
from sdnlab.nn import lipschitz_bound
from sdnlab.theory import robustness, universality
from sdnlab.transport import wasserstein

_TRIALS = 12


def sweep(state: TheorySettings) -> Result | None:
    if state.topic == "distance":
        clouds = state.handles("first"), state.handles("second")
        return _blurs(CacheKey(clouds, len(clouds[0]), *clouds)) if all(map(len, clouds)) else None
    if (cloud := cloud_of(state)) is None:
        return None
    if state.topic == "robustness":
        return _trials(cloud, state.network, state.seed)
    return _lemma(cloud) if state.topic == "universality" else None


@shared(16)
def _blurs(clouds: CacheKey[tuple]) -> Result:
    (a, b), blurs = map(Measure, clouds.value), np.geomspace(*BLURS, 12).tolist()
    roots = [Sinkhorn(b, blur)(a).sqrt().item() for blur in blurs]
    return Result("distance", marks={"curve": (blurs, roots)})


@shared(16)
def _trials(cloud: Measure, name: str, seed: int) -> Result:
    net = robustness.network(name, seed)
    found = [trial for trial in robustness.trials(net, cloud, _TRIALS, seed) if trial.before > 0]
    large = [t for t in found if t.before > 0.03 and t.kind != "outlier"] or found  # to be seen
    worst = max(large, key=lambda trial: trial.after / trial.before).cloud
    bound, ratio = lipschitz_bound(net), max(trial.after / trial.before for trial in found)
    marks = {
        kind: (
            [t.before for t in found if t.kind == kind],
            [t.after for t in found if t.kind == kind],
        )
        for kind in robustness.KINDS
    }
    outputs = [
        Lines(segments(cloud.points, worst.points[: cloud.size]), "muted", width=1, alpha=0.6),
        Points(cloud, "neutral", radius=DOT),
        Points(worst, "warm", radius=DOT),
    ]
    finding = f"Every trial lies under the bound; the closest reaches {ratio / bound:.0%} of it."
    return Result(
        "robustness",
        outputs=outputs,
        readings=table(["Proven bound L", figure(bound)], ["Largest ratio seen", figure(ratio)]),
        finding=finding if ratio <= bound else "A trial lies above the bound.",
        marks={**marks, "bound": ([0.001, 0.7], [0.001 * bound, 0.7 * bound])},
    )


@shared(16)
def _lemma(cloud: Measure) -> Result:
    sizes = [2, 3, 4, 5, 6, 8, 10, 12, 16, 20, NODES[1]]
    apart = [wasserstein(cloud, universality.discretise(cloud, n), 1).item() for n in sizes]
    bounds = [universality.lemma_bound(n) for n in sizes]
    return Result("universality", marks={"curve": (sizes, apart), "bound": (sizes, bounds)})
