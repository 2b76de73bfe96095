"""scikit-learn estimators whose samples are clouds: arrays, DataFrames or Measures."""

from sdnlab.estimators.estimators import CloudClassifier, CloudPredictor, CloudRegressor

__all__ = ["CloudClassifier", "CloudPredictor", "CloudRegressor"]
