"""The tasks, by the names that `sdnlab train`, the estimators and the Train lab know them by.

To add one, write a module here with a `Task` and a `TaskSpec`, and list the spec in `TASKS`.
"""

from sdnlab.models import Model
from sdnlab.training.spec import TaskSpec
from sdnlab.training.tasks import classifier, flock, flow, gan, motion, predictor, regressor, vae

TASKS: dict[str, TaskSpec] = {
    "classifier": classifier.ClassifierSpec(),
    "regressor": regressor.RegressorSpec(),
    "predictor": predictor.PredictorSpec(),
    "vae": vae.VaeSpec(),
    "gan": gan.GanSpec(),
    "flock": flock.FlockSpec(),
    "flow": flow.FlowSpec(),
    "motion": motion.MotionSpec(),
}


def spec_for(model: Model) -> TaskSpec:
    """Return the spec of the task that trains models of this class."""
    return next(spec for spec in TASKS.values() if type(model) is spec.model)
