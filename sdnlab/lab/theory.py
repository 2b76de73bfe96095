"""The Theory lab: five experiments on a cloud that the visitor draws. Each is a method here."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from sdnlab.data.clouds import Clouds
from sdnlab.dynamics import Sinkhorn
from sdnlab.ink import ink
from sdnlab.lab import gallery, strokes
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack, pack_cloud
from sdnlab.lab.charts import Series, chart
from sdnlab.lab.sharing import shared
from sdnlab.lab.theory_settings import BLURS, NODES, TheorySettings
from sdnlab.measure import Measure
from sdnlab.nn import lipschitz_bound
from sdnlab.theory import blocks, robustness, universality
from sdnlab.transport import wasserstein

MAX_HANDLES = 12
"""Points in each cloud of the experiment on distance."""

_EXAMPLE = 30  # a 3
_BRUSH = 0.11
_ATOMS = {"inside": 160, "tensorization": 60, "robustness": 100, "universality": 120}
_TRIALS = 12


class TheoryLab(Lab):
    title = "Theory"
    summary = (
        "Look inside a block, drag a transport plan, and put the paper’s theorems to the test."
    )
    settings = TheorySettings
    actions = ("experiment", "curve")
    quick = ("experiment",)

    @classmethod
    def preload(cls) -> None:
        for topic in TheorySettings.param.topic.objects:
            cls().curve(TheorySettings(**cls().open({"topic": topic})["start"]["state"]))

    def first_view(self, state: TheorySettings, notices: list[str]) -> dict[str, Any]:
        bound, dashed = Series("bound", "muted"), Series("exact", "muted", "dashed")
        colours = zip(robustness.KINDS, ("accent", "green", "pink", "warm"), strict=True)
        kinds = (Series(kind, colour, "dots") for kind, colour in colours)
        marked = Series("curve"), Series("now", "warm", "dots")
        return {
            "result": self.experiment(state),
            "maxHandles": MAX_HANDLES,
            "charts": {
                "blur": chart(dashed, *marked, log_x=True),
                "bound": chart(bound, *kinds, log_x=True, log_y=True),
                "lemma": chart(bound, *marked, log_y=True),
            },
        }

    def experiment(self, state: TheorySettings) -> dict[str, Any]:
        """What answers at once to the pointer. Without a cloud, there is only the topic."""
        if state.topic == "distance":
            return {"topic": state.topic, **_distance(state)}
        wide = state.topic == "inside" and state.block == "tensorization"
        cloud = _cloud(state.drawing, _ATOMS.get(state.block if wide else state.topic))
        if cloud is None:
            return {"topic": state.topic}
        found = _EXPERIMENTS[state.topic](state, cloud)
        return {"topic": state.topic, "cloud": pack_cloud(cloud), **found}

    def curve(self, state: TheorySettings) -> dict[str, Any] | None:
        """What takes longer: the many runs that make the topic's chart."""
        if state.topic == "distance":
            return _blur_curve(state.first, state.second)
        if (cloud := _cloud(state.drawing, _ATOMS.get(state.topic))) is None:
            return None
        if state.topic == "robustness":
            return _trials(cloud, state.network, state.seed)
        return _lemma_curve(cloud) if state.topic == "universality" else None


@lru_cache(maxsize=64)
def _cloud(drawing: str | None, most: int | None) -> Measure | None:
    """In the square ±½. With `most`, that many atoms at most, spread evenly."""
    if drawing is None:
        cloud = gallery.fitted(gallery.digits()[_EXAMPLE])
    elif drawn := strokes.decode(drawing):
        cloud = ink(drawn, _BRUSH)
    else:
        return None
    if most:
        cloud = Clouds.pack([cloud], [0]).sample(np.zeros(1, int), most, np.random.default_rng(0))[
            0
        ]
    return cloud.with_points(cloud.points.clamp(-0.5, 0.5)).to(torch.float32)


def _inside(state: TheorySettings, cloud: Measure) -> dict[str, Any]:
    i = int((cloud.points - torch.tensor([state.at_x, state.at_y])).norm(dim=1).argmin())
    if state.block != "trained":
        output, terms, shares = blocks.inside(state.block, cloud, i, state.radius)
        parts = {"terms": pack(terms), "shares": pack(shares), "mean": (shares @ terms).tolist()}
        return {"chosen": i, "output": pack_cloud(output), **parts}
    model = gallery.model("digits")
    features = blocks.features(model, cloud)[state.layer - 1]
    scores = blocks.main_directions(features, cloud, 3)
    scores = scores / (scores.abs().amax(0) + 1e-9)
    return {
        "chosen": i,
        "output": pack_cloud(cloud.with_points(0.44 * scores[:, :2])),
        "tints": pack(scores),
        "width": features.shape[1],
        "label": model.classes[int(model.predict(cloud).argmax())],
    }


def _measures(state: TheorySettings, cloud: Measure) -> dict[str, Any]:
    rng, x, w = np.random.default_rng(state.seed), cloud.points, cloud.weights.double()
    if state.resample:
        x = x[rng.choice(len(x), state.resample, p=(w / w.sum()).numpy())]
        w = w.new_full((len(x),), 1 / len(x))
    outlier = x.new_tensor([[state.outlier_x, state.outlier_y]])
    # The exact solver needs no copies: they make the same measure.
    distinct = Measure(
        torch.cat([x, outlier]), torch.cat([(1 - state.mass) * w, w.new_tensor([state.mass])])
    )
    rows = np.append(np.repeat(np.arange(len(x)), state.copies), len(x))
    rows = rng.permutation(rows) if state.shuffle else rows
    changed = Measure(
        distinct.points[rows], distinct.weights.numpy()[rows] / np.bincount(rows)[rows]
    )
    readers = {}
    for name in ("digits", "pointnet"):
        before, after = (gallery.model(name).predict(each) for each in (cloud, changed))
        readers[name] = {
            "before": [int(before.argmax()), before.max().item()],
            "after": [int(after.argmax()), after.max().item()],
            "change": (after - before).abs().sum().item() / 2,
        }
    moved = wasserstein(cloud.to(torch.float64), distinct.to(torch.float64), 1).item()
    return {"output": pack_cloud(changed), "readers": readers, "moved": moved}


def _handles(*texts: str) -> list[Measure]:
    found = ([stroke[0] for stroke in strokes.decode(text)][:MAX_HANDLES] for text in texts)
    return [Measure(np.array(places)) for places in found if places]


def _distance(state: TheorySettings) -> dict[str, Any]:
    if len(clouds := _handles(state.first, state.second)) < 2:
        return {}
    a, b = clouds
    (w1, plan1), (w2, plan2) = (wasserstein(a, b, p, plan=True) for p in (1, 2))
    energy = Sinkhorn(b, state.blur, tolerance=1e-4)
    root, plans = energy(a).sqrt().item(), {"w1": plan1, "w2": plan2, "sinkhorn": energy.plan(a)}
    return {"w1": w1.item(), "w2": w2.item(), "sinkhorn": root, "plan": plans[state.cost].tolist()}


@shared(16)
def _blur_curve(first: str, second: str) -> dict[str, Any] | None:
    if len(clouds := _handles(first, second)) < 2:
        return None
    blurs = np.geomspace(*BLURS, 12).tolist()
    roots = [Sinkhorn(clouds[1], blur)(clouds[0]).sqrt().item() for blur in blurs]
    return {"curve": {"x": blurs, "y": roots}}


def _robustness(state: TheorySettings, cloud: Measure) -> dict[str, Any]:
    return {"bound": lipschitz_bound(robustness.network(state.network, state.seed))}


@shared(16)
def _trials(cloud: Measure, name: str, seed: int) -> dict[str, Any]:
    net = robustness.network(name, seed)
    found = [trial for trial in robustness.trials(net, cloud, _TRIALS, seed) if trial.before > 0]
    large = [t for t in found if t.before > 0.03 and t.kind != "outlier"] or found  # to be seen
    return {
        "trials": {
            kind: {
                "x": [trial.before for trial in found if trial.kind == kind],
                "y": [trial.after for trial in found if trial.kind == kind],
            }
            for kind in robustness.KINDS
        },
        "ratio": max(trial.after / trial.before for trial in found),
        "worst": pack_cloud(max(large, key=lambda trial: trial.after / trial.before).cloud),
    }


def _universality(state: TheorySettings, cloud: Measure) -> dict[str, Any]:
    grid = universality.discretise(cloud, state.nodes)
    shown = universality.rebuild(grid, state.rebuilt, state.seed) if state.rebuilt else grid
    places, rows = shown.points.unique(dim=0, return_inverse=True)
    merged = Measure(places, torch.bincount(rows, shown.weights))
    return {
        "output": pack_cloud(merged),
        "apart": wasserstein(cloud, merged, 1).item(),
        "bound": universality.lemma_bound(state.nodes),
        "exact": universality.functional(cloud).item(),
        "hats": universality.functional(grid).item(),
        "orders": [
            [universality.tensorized(cloud, order), universality.fitted(order)[1]]
            for order in universality.ORDERS
        ],
    }


@shared(16)
def _lemma_curve(cloud: Measure) -> dict[str, Any]:
    sizes = [2, 3, 4, 5, 6, 8, 10, 12, 16, 20, NODES[1]]
    apart = [wasserstein(cloud, universality.discretise(cloud, n), 1).item() for n in sizes]
    bounds = [universality.lemma_bound(n) for n in sizes]
    return {"curve": {"x": sizes, "y": apart}, "bound": {"x": sizes, "y": bounds}}


_EXPERIMENTS = {
    "inside": _inside,
    "measures": _measures,
    "robustness": _robustness,
    "universality": _universality,
}
