"""How well a classifier does on labelled clouds."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from sdnlab.data.clouds import Clouds
from sdnlab.errors import InputError
from sdnlab.models import Classifier
from sdnlab.training.baseline import class_baselines
from sdnlab.training.batches import scoring_batches
from sdnlab.training.metrics import Metrics, Outputs
from sdnlab.training.task import Scores

_BINS = 15


class ClassificationMetrics(Metrics[Classifier]):
    """The metrics of a classifier, whose output is a logit for each class."""

    def outputs(self, model: Classifier, clouds: Clouds) -> NDArray:
        return all_logits(model, clouds).numpy()

    def baselines(self, model: Classifier, train: Clouds | None, clouds: Clouds) -> Outputs:
        if train is None:
            return {}
        return class_baselines(train, clouds, model.scaling.arcsinh, len(model.classes))

    def scores(self, outputs: NDArray, clouds: Clouds) -> dict[str, float]:
        right = outputs.argmax(1) == clouds.labels
        return {"accuracy": float(right.mean()), **_auc(outputs, clouds.labels)}

    def details(self, model: Classifier, outputs: NDArray, clouds: Clouds) -> Scores:
        return report(torch.from_numpy(outputs), torch.from_numpy(clouds.labels), model.classes)

    def columns(self, model: Classifier, outputs: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        names, chances = np.array(model.classes), torch.from_numpy(outputs).double().softmax(-1)
        each = {f"P({name})": column for name, column in zip(names, chances.T.numpy(), strict=True)}
        return {"label": names[clouds.labels], "predicted": names[outputs.argmax(1)], **each}


def _auc(logits: NDArray, labels: NDArray) -> dict[str, float]:
    """Return the area under the ROC curve, as a mean over each present class against the rest."""
    from scipy.special import logsumexp
    from sklearn.metrics import roc_auc_score

    if len(present := np.unique(labels)) < 2:
        return {}
    odds = (logits[:, k] - logsumexp(np.delete(logits, k, 1), 1) for k in present)
    areas = [roc_auc_score(labels == k, each) for k, each in zip(present, odds, strict=True)]
    return {"auc": float(np.mean(areas))}


def evaluate(
    model: Classifier, clouds: Clouds, classes: Sequence[str], points: int | None = None
) -> Scores:
    """Return the scores on clouds whose labels index `classes`, matched to the model's by name."""
    if unknown := [name for name in classes if name not in model.classes]:
        raise InputError(f"the model has no class {unknown[0]!r}: it was trained on other data")
    if not len(clouds):
        raise InputError("that split of the data is empty")
    labels = torch.tensor([model.classes.index(name) for name in classes])[clouds.labels]
    return report(all_logits(model, clouds, points), labels, model.classes)


def report(logits: Tensor, labels: Tensor, classes: Sequence[str]) -> Scores:
    """Return the result of `score` with counts, each class's scores and the confusion matrix."""
    matrix = confusion(logits, labels)
    right, members, predicted = matrix.diagonal().double(), matrix.sum(1), matrix.sum(0)
    columns = {
        "count": members,
        "precision": right / predicted.clamp_min(1),
        "recall": right / members.clamp_min(1),
        "f1": 2 * right / (members + predicted).clamp_min(1),
    }
    return {
        "count": len(labels),
        "errors": len(labels) - int(right.sum()),
        **score(logits, labels),
        **_auc(logits.numpy(), labels.numpy()),
        "classes": {
            name: {key: values[k].item() for key, values in columns.items()}
            for k, name in enumerate(classes)
        },
        "confusion": matrix.tolist(),
    }


@torch.no_grad()
def all_logits(model: Classifier, clouds: Clouds, points: int | None = None) -> Tensor:
    """Return the logits `[N, classes]`, in eval mode, of whole clouds or their first `points`."""
    model.eval()
    logits = torch.empty(len(clouds), len(model.classes))
    for chosen, batch in scoring_batches(model, clouds, points):
        logits[chosen] = model(batch).cpu()
    return logits


def score(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Return the accuracy, its mean over the classes, log loss and expected calibration error.

    The last is the gap between confidence and accuracy, averaged over 15 equal ranges of
    confidence by the clouds in each.
    """
    confidence, guess = logits.double().softmax(-1).max(-1)
    right = (guess == labels).double()
    bins = (confidence.nan_to_num() * _BINS).long().clamp_max(_BINS - 1)
    members = labels.bincount()
    return {
        "accuracy": right.mean().item(),
        "class_accuracy": (labels.bincount(right) / members)[members > 0].mean().item(),
        "log_loss": cross_entropy(logits, labels).item(),
        "calibration_error": bins.bincount(confidence - right).abs().sum().item() / len(labels),
    }


def confusion(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the confusion matrix, with true classes as rows and predicted ones as columns."""
    count = logits.shape[-1]
    return (labels * count + logits.argmax(-1)).bincount(minlength=count**2).view(count, count)


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    """Return the divisor of the logits that minimises log loss (Guo et al., 2017).

    Targets are softened by one imagined mistake, or a faultless split would drive it to zero.
    It lies between ¼ and 4, and is a continuous function of the logits: a choice from a grid
    would jump a whole step on round-off.
    """
    from scipy.optimize import brentq

    logits, softness = logits.double(), 1 / (len(labels) + 1)
    targets = (1 - softness) * one_hot(labels, logits.shape[-1]) + softness / logits.shape[-1]

    def gradient(inverse: float) -> float:
        """Differentiate the loss, which is convex in 1 / T. The last term sets a flat one at 1."""
        gaps = (inverse * logits).softmax(-1) - targets.double()
        return (gaps * (logits - logits.mean(-1, True))).sum(-1).mean().item() + 1e-9 * (
            inverse - 1
        )

    if not gradient(1 / 4) < 0:
        return 4.0
    return 1 / 4 if gradient(4) <= 0 else 1 / brentq(gradient, 1 / 4, 4)
