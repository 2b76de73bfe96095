"""The estimators, as scikit-learn uses them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sdnlab
from sdnlab.data import clouds_from
from sdnlab.estimators import CloudClassifier, CloudPredictor, CloudRegressor
from tests.cohorts import MARKERS, cohort, molecules, treated

CELLS = cohort(18)
FRAMES = [rows[MARKERS] for _, rows in CELLS.groupby("sample")]
ARRAYS, ABOUT = [frame.to_numpy() for frame in FRAMES], CELLS.groupby("sample").first()
BEFORE, AFTER = (
    [*clouds_from(rows).values()] for _, rows in reversed([*treated(4, 60).groupby("label")])
)
CASES = {
    "classifier": (CloudClassifier(steps=40, width=16), ARRAYS, ABOUT.label, 0.85),
    "regressor": (CloudRegressor(steps=60, width=16), FRAMES, ABOUT.score, 0.8),
    "predictor": (CloudPredictor(steps=100, points=32), BEFORE, AFTER, -0.1),
}


def numbers(answers):
    return np.concatenate([getattr(each, "points", [each]) for each in answers])


@pytest.mark.parametrize("name", CASES)
def test_it_is_scored_searched_cloned_and_pickled(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (estimator, X, y, enough), state = CASES[name], torch.get_rng_state()
    assert is_classifier(estimator) == (name == "classifier")
    assert is_regressor(estimator) == (name == "regressor")
    assert cross_val_score(estimator, X, y, cv=2, error_score="raise").mean() > enough
    search = GridSearchCV(estimator, {"learning_rate": [1e-7, 5e-3]}, cv=2).fit(X, y)
    best = search.best_estimator_
    assert best.learning_rate == 5e-3
    with pytest.raises(NotFittedError):
        clone(best).predict(X)
    copy = pickle.loads(pickle.dumps(best))
    np.testing.assert_array_equal(numbers(copy.predict(X)), numbers(best.predict(X)))
    np.testing.assert_allclose(best.transform(X)[2], best.transform(X[2:3])[0], atol=1e-4)
    assert torch.equal(state, torch.get_rng_state()) and not [*tmp_path.iterdir()]


def test_columns_go_by_name_and_embeddings_feed_a_pipeline(tmp_path):
    labels = (ABOUT.label == "case").to_numpy()
    estimator = CloudClassifier(steps=30, width=16, out=tmp_path / "run")
    pipeline = make_pipeline(estimator, LogisticRegression()).fit(FRAMES, labels)
    assert pipeline.score(FRAMES, labels) == 1
    chances = estimator.predict_proba(FRAMES)
    for given in (ARRAYS, [frame[MARKERS[::-1]] for frame in FRAMES], clouds_from(CELLS)):
        np.testing.assert_allclose(estimator.predict_proba(given), chances, atol=1e-6)
    assert estimator.predict(FRAMES).dtype == bool
    saved = sdnlab.load(tmp_path / "run").predict(sdnlab.Measure(ARRAYS[1]))
    np.testing.assert_allclose(saved, chances[1], atol=1e-5)


def test_words_become_features_and_several_targets_keep_their_shape():
    groups = molecules(12).groupby("sample")
    X, y = [rows[[*"xyz", "element"]] for _, rows in groups], groups[["energy", "age"]].first()
    estimator = CloudRegressor(steps=3, size="atoms").fit(X, y)
    assert estimator.model_.columns == (*"xyz", "element=C", "element=H")
    assert estimator.predict(X).shape == (12, 2)
    with pytest.warns(sdnlab.InputWarning, match="cloud 1: column 'element' has 'Xe'"):
        estimator.predict([X[0], X[1].assign(element="Xe")])


@pytest.mark.parametrize(
    ("estimator", "X", "y", "cause"),
    [
        (CloudRegressor(), ARRAYS[:3], [1, None, 3], "target of cloud '1' is not a number"),
        (CloudRegressor(), ARRAYS[:3], [1, 2, "high"], "target of cloud '2' is not a number"),
        (CloudClassifier(), ARRAYS[:3], ["a", None, "b"], "no label for cloud '1'"),
        (CloudClassifier(), ARRAYS[:3], [0.5, 1.5, 2], "take a CloudRegressor"),
        (CloudClassifier(), ARRAYS[:3], [0, 1], "3 clouds, but 2 answers"),
        (CloudClassifier(), CELLS, CELLS.label, "clouds_from"),
        (CloudClassifier(), [ARRAYS[0], ARRAYS[1][:, :2]], [0, 1], "cloud 1: it has 2 columns"),
        (CloudPredictor(), BEFORE[:2], [AFTER[0], None], "cloud '1' has no pair"),
    ],
)
def test_a_fault_names_its_cloud(estimator, X, y, cause):
    with pytest.raises(sdnlab.InputError, match=cause):
        estimator.fit(X, y)


def test_a_word_that_is_constant_in_each_cloud_is_left_out_with_a_warning():
    rng = np.random.default_rng(0)
    clouds = [pd.DataFrame({"size": rng.random(9), "site": site}) for site in "nsnsns"]
    with pytest.warns(sdnlab.InputWarning, match="left out 'site'"):
        fitted = CloudRegressor(steps=2).fit(clouds, np.arange(6.0))
    assert fitted.model_.columns == ("size",)
