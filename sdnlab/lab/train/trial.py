"""What the pad shows: a model on a drawing, a file's samples or held-out data, or a GAN's codes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.samples import Samples, Skipped
from sdnlab.errors import InputError, collected
from sdnlab.ink import BRUSH, ink
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.names import key
from sdnlab.io.options import Options
from sdnlab.lab.components.layers import Layer, Points
from sdnlab.lab.components.readings import Verdict, figure, percent
from sdnlab.lab.concurrency import budget
from sdnlab.lab.inputs import strokes
from sdnlab.lab.inputs.framing import framing, from_canvas, planar
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.inputs.upload import READERS, DroppedFile, Upload
from sdnlab.lab.manifold.codes import MNIST_BRUSH, decoded
from sdnlab.lab.train.data import data_of, first_few
from sdnlab.lab.train.pictures import generated
from sdnlab.lab.train.plane import Plane, is_wide
from sdnlab.lab.train.settings import MOST_SAMPLES, TrainSettings
from sdnlab.measure import Measure, by_name
from sdnlab.models import Autoencoder, Classifier, Generator, Model, Predictor, Regressor
from sdnlab.models.fitted import Fitted
from sdnlab.perturb import subsample
from sdnlab.training.tasks.regressor import sizes_for

_MOST_TRIED, _MOST_SHOWN = 4096, 1000  # points of a sample

ReadingModel = Classifier | Regressor | Predictor | Autoencoder


class Sample(NamedTuple):
    name: str
    cloud: Measure
    size: float | None
    """A regressor is told this of the cloud before it was thinned."""
    after: Measure | None = None


@dataclass(frozen=True)
class Trial:
    layers: tuple[Layer, ...] = ()
    caption: str = ""
    verdict: Verdict = field(default_factory=Verdict)
    words: str = ""
    """They stand in for the verdict of a model that is no classifier."""
    samples: Sequence[str] = ()
    axes: Sequence[str] = ()
    answers: Sequence[tuple[str, str]] = ()
    """Each sample of a file has its name and its answer here."""
    warnings: Sequence[str] = ()


def read(upload: Upload, model: Model | None, options: dict[str, Any]) -> DroppedFile:
    """Read a file's samples as `sdnlab predict` does for this model."""
    warnings: list[str] = []
    is_paired = isinstance(model, Predictor)
    labelling = Labelling(sample=options.pop("sample", None), paired=is_paired, supervised=False)
    reader = Reader(Options(**options), BROWSER_LIMITS, warnings.append)
    if isinstance(model, Fitted):
        labelling, reader = model.labelling(labelling), model.reader(reader)
    by_mass = isinstance(model, Regressor) and model.units.size == "mass"
    found, skipped = [], []
    with READERS:
        samples = Samples(upload.content(), labelling, reader, name=upload.name)
        for each in islice(samples, MOST_SAMPLES + 1):
            if not isinstance(each, Skipped):
                each = each.with_covariates(samples.covariate_columns(), labelling.covariates)
            if isinstance(each, Skipped):
                skipped.append(each)
                continue
            reading, cloud = each.reading, each.measure()
            warnings += reading.warnings
            if cloud.size > _MOST_TRIED:
                warnings.append(f"large clouds were thinned at random to {_MOST_TRIED:,} points")
            cloud = _thinned(cloud, _MOST_TRIED).named(())
            if reading.named and not reading.strokes and len(reader.columns) == cloud.dimension:
                cloud = by_name(cloud.named(reading.columns), reader.columns, key) or cloud
            name = ", ".join([each.name, *each.key.values()])
            found.append(Sample(name, cloud, reading.mass if by_mass else reading.cloud.size))
    if not found:
        raise skipped[0].error
    if len(found) + len(skipped) > MOST_SAMPLES:
        warnings.insert(
            0, f"the lab tries the first {MOST_SAMPLES} samples, and sdnlab predict all"
        )
    warnings += [*samples.warnings, *(f"left out {each.where}: {each.error}" for each in skipped)]
    budget.hold(found[0].cloud.points, sum(each.cloud.points.nbytes for each in found))
    return DroppedFile(found[:MOST_SAMPLES], warnings=first_few(warnings))


def of_drawing(state: TrainSettings, latest: StoredModel | None) -> Trial:
    """Return the model's answer to the drawing on the pad."""
    model, drawn = latest and latest.model, strokes.decode(state.drawing)
    if not (isinstance(model, ReadingModel) and drawn):
        return Trial(words="A GAN makes clouds, and reads none" if model and drawn else "")
    if model.dimension != 2:
        return Trial(words=f"It reads {model.dimension}-D clouds: try a file")
    brush = MNIST_BRUSH if state.data == "mnist-sample" else BRUSH
    cloud = from_canvas(ink(drawn, brush), model.scaling)
    if isinstance(model, Classifier | Regressor):
        size = model.units.usual_size if isinstance(model, Regressor) else None
        return _answer(model, Sample("", cloud, size))
    if isinstance(model, Predictor):
        made, words = model.scaling(model.predict(cloud)).points, "What it becomes, in blue"
    else:
        made, words = decoded(model, model.encode(cloud), 300), "Rebuilt in blue"
    return Trial((Points(made / 5, pixels=1.8),), words=words)


def of_samples(state: TrainSettings, latest: StoredModel | None) -> Trial | None:
    """Return what takes the place of a drawing on the pad, if anything does."""
    model = latest.model if latest else None
    if state.tried:
        return _of_file(state, model)
    if isinstance(model, Generator) and state.data != "drawn":
        return _of_codes(state, model)
    try:
        data = data_of(state)
    except InputError:
        return None
    with collected():  # the run has said it
        return _of_held_out(state, model, data[0]) if is_wide(data) else None


def _of_file(state: TrainSettings, model: Model | None) -> Trial:
    samples: list[Sample] = state.tried.value
    k = min(state.sample, len(samples) - 1)
    cloud, names = samples[k].cloud, [f"{n}. {each.name}" for n, each in enumerate(samples, 1)]
    alike = [
        each.cloud.points.numpy() for each in samples if each.cloud.dimension == cloud.dimension
    ]
    plane = Plane(alike, cloud.columns) if cloud.dimension > 3 else None
    has_table = len(samples) > 1 and isinstance(model, Classifier | Regressor)
    with collected() as warnings:
        answer = _answer(model, samples[k])
        answers = [(each.name, _answer(model, each).words) for each in samples if has_table]
        layers, legend = _drawn(state, None if answer.warnings else model, samples[k], plane)
    return replace(
        answer,
        layers=layers,
        words=answer.words or legend,
        caption=" · ".join(filter(None, [samples[k].name, legend if answer.words else ""])),
        samples=names if len(samples) > 1 else (),
        axes=plane.names if plane else (),
        answers=answers,
        warnings=first_few([*answer.warnings, *state.tried.warnings, *warnings]),
    )


def _of_held_out(state: TrainSettings, model: Model | None, data: Dataset) -> Trial:
    clouds, plane = data.validation or data.train, Plane.of(data)
    k = min(state.sample, len(clouds) - 1)
    fits = isinstance(model, ReadingModel) and (model.columns, model.dimension) == (
        data.columns,
        clouds.dimension,
    )
    sizes = sizes_for(model, clouds) if fits and isinstance(model, Regressor) else None
    after = None if clouds.after is None else clouds.after[k]
    sample = Sample("", clouds[k], None if sizes is None else sizes[k], after)
    layers, legend = _drawn(state, model if fits else None, sample, plane)
    idle = "what the answer rests on" if after is None else "what it predicts"
    is_labelled = not data.targets and after is None
    names = [
        f"{n + 1}. {clouds.names[n] if clouds.names else ''}"
        + (f" ({data.classes[clouds.labels[n]]})" if is_labelled else "")
        for n in range(min(len(clouds), MOST_SAMPLES))
    ]
    caption = "Held out. Grey: before. Orange: after" if after is not None else ""
    words = legend or f"Train to see {idle}"
    return Trial(layers, caption, words=words, samples=names, axes=plane.names)


def _of_codes(state: TrainSettings, model: Generator) -> Trial:
    """Decode a grid about a random code, along two of its coordinates."""
    axes = [f"z{k + 1}" for k in range(model.latent)]
    chosen = enumerate((state.across, state.up))
    across, up = (axes.index(name) if name in axes else k % len(axes) for k, name in chosen)
    cells = torch.cartesian_prod(*[torch.arange(-1.0, 2)] * 2)
    codes = torch.tensor(np.random.default_rng(state.sample).standard_normal(len(axes))).repeat(
        9, 1
    )
    codes[:, across] += 1.5 * cells[:, 0]
    codes[:, up] += 1.5 * cells[:, 1]
    return Trial(
        (Points(generated(model, codes, cells) / 3.1, pixels=1.3),),
        words=f"±1.5 in {axes[across]} across, and in {axes[up]} up",
        samples=[f"Code {k + 1}" for k in range(MOST_SAMPLES)],
        axes=axes,
    )


def _answer(model: Model | None, sample: Sample) -> Trial:
    """Return a classifier's or a regressor's answer, or as a warning why a model has none."""
    if not isinstance(model, ReadingModel):
        return Trial(words="This model reads no cloud" if model else "Train to try it")
    try:
        if model.dimension != (given := sample.cloud.dimension):
            raise InputError(f"it reads {model.dimension}-D clouds, not {given}-D")
        if isinstance(model, Classifier):
            verdict = Verdict.of(model, sample.cloud)
            return Trial(
                verdict=verdict, words=f"{verdict.label} ({percent(max(verdict.chances))})"
            )
        if isinstance(model, Regressor):
            values = model.predict(sample.cloud, sample.size if model.units.size else None).tolist()
            said = zip(model.targets, values, strict=True)
            return Trial(words="; ".join(f"{name}: {figure(value)}" for name, value in said))
        (model.predict if isinstance(model, Predictor) else model.encode)(sample.cloud)
    except InputError as error:
        return Trial(words="No answer", warnings=[str(error)])
    return Trial()


def _drawn(
    state: TrainSettings, model: Model | None, sample: Sample, plane: Plane | None
) -> tuple[tuple[Layer, ...], str]:
    """Return the sample's dots with what the model makes of it, and words on their colours."""
    cloud = _thinned(sample.cloud, _MOST_SHOWN)
    clouds, legend, effect = {"neutral": cloud}, "", None
    if sample.after is not None:
        clouds["warm"] = _thinned(sample.after, _MOST_SHOWN)
    if isinstance(model, Predictor):
        clouds["accent"], legend = model.predict(cloud), "Blue: predicted"
    elif isinstance(model, Autoencoder):
        clouds["accent"], legend = model.decode(model.encode(cloud), 300), "Rebuilt in blue"
        if model.scaling.kind != "fixed":
            clouds["neutral"] = model.scaling(cloud)
    elif isinstance(model, Classifier):
        label = model.classes[int(model.predict(sample.cloud).argmax())]
        effect, legend = model.attribution(cloud, label).numpy(), f"Blue speaks for “{label}”"
    elif isinstance(model, Regressor):
        effect = model.attribution(cloud, None, sample.size if model.units.size else None).numpy()
        legend = f"Blue raises “{model.targets[0]}”"
    if plane:
        places = [plane(each, state.across, state.up).points for each in clouds.values()]
    else:
        places = [planar(each.points).double() for each in clouds.values()]
        centre, unit = framing(Measure(torch.cat(places)))
        places = [(each - centre) / unit for each in places]
    pixels = float(np.clip(40 / cloud.size**0.5, 1.8, 5))
    if effect is None:
        return tuple(
            Points(*both, pixels=pixels) for both in zip(places, clouds, strict=True)
        ), legend
    order = np.argsort(abs(effect))
    shades = 1 + (effect / (np.quantile(abs(effect), 0.98) or 1)).clip(-1, 1)[order]
    colours = "warm", "neutral", "accent"
    return (Points(places[0][order], colours, pixels=pixels, shades=shades),), legend


def _thinned(cloud: Measure, most: int) -> Measure:
    return subsample(cloud, most, np.random.default_rng(0))
