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


def blobs(count, seed=0):
    """Clouds by name, and their spreads."""
    rng = np.random.default_rng(seed)
    spreads = pd.Series(rng.uniform(1, 3, count), [f"s{k}" for k in range(count)])
    return {name: size * rng.normal(size=(60, 2)) for name, size in spreads.items()}, spreads


TINY = {"steps": 3, "depth": 1, "width": 4}


def test_answers_groups_and_weights_are_matched_by_name():
    (X, y), weights = blobs(12), pd.Series(np.arange(12.0), [f"s{k}" for k in range(12)])
    plain = CloudRegressor(**TINY).fit([*X.values()], [*y], sample_weight=[*weights])
    for answers in (y.sort_index(), y[::-1].to_dict(), y.to_numpy(), y.reset_index(drop=True)):
        fitted = CloudRegressor(**TINY).fit(X, answers, sample_weight=weights[::-1])
        np.testing.assert_array_equal(fitted.predict(X), plain.predict(X))
        assert fitted.score(X, answers) == plain.score([*X.values()], [*y])
    with pytest.raises(sdnlab.InputError, match="index of the answers lacks 's0'"):
        plain.fit(X, y.rename({"s0": "t0"}))


@pytest.mark.parametrize(
    "coding",
    [lambda y: y, lambda y: 12 * y + 1, np.log, lambda y: round(4 * y), lambda y: y % 2.85],
)
def test_a_column_that_is_the_target_is_left_out_and_other_covariates_stay(coding):
    X, y = blobs(24)
    frames = [
        pd.DataFrame(X[name], columns=["a", "b"]).assign(age=coding(value), dose=k % 3)
        for k, (name, value) in enumerate(y.items())
    ]
    with pytest.warns(sdnlab.InputWarning, match="left out 'age', which is the answer"):
        assert CloudRegressor(**TINY).fit(frames, y).model_.columns == ("a", "b", "dose")
    with pytest.raises(sdnlab.InputError, match="column 2 of the clouds is the answer"):
        CloudRegressor(**TINY).fit([frame.to_numpy() for frame in frames], y)


@pytest.mark.filterwarnings("ignore::sdnlab.InputWarning")
def test_a_labels_code_a_subject_and_a_row_counter_are_no_inputs():
    cells = CELLS.assign(sick=CELLS.label == "case", n=CELLS.index, patient=CELLS.index // 80)
    cells = pd.concat([cells, cells.assign(sample="t" + cells["sample"], n=cells.n + 720)])
    cells["sick"] ^= cells["sample"] == "s00"  # one slip does not hide it
    frames = [rows.drop(columns="score") for _, rows in cells.groupby("sample")]
    assert CloudClassifier(**TINY).fit(frames, [*ABOUT.label] * 2).model_.columns == tuple(MARKERS)


def test_numpys_numbers_and_states_work_and_a_second_fit_replaces_its_own_run(tmp_path):
    settings = {name: np.int64(8) for name in ("steps", "width", "batch", "points", "random_state")}
    estimator = CloudClassifier(**settings, learning_rate=np.float32(0.01), out=tmp_path)
    estimator.fit(ARRAYS, ABOUT.label).fit(ARRAYS, ABOUT.label == "case")
    assert sdnlab.load(tmp_path).classes == ["False", "True"]
    assert clone(estimator).fit(ARRAYS, ABOUT.label).model_.classes == ["case", "control"]
    with pytest.raises(sdnlab.InputError, match="a run that this estimator did not write"):
        CloudClassifier(**TINY, out=tmp_path).fit(ARRAYS, ABOUT.label)
    first, second, other = (
        CloudClassifier(**TINY, random_state=np.random.RandomState(seed))
        .fit(ARRAYS, ABOUT.label)
        .predict_proba(ARRAYS)
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, second) and not np.array_equal(first, other)


@pytest.mark.parametrize("depth", [None, 1])
def test_a_cloud_counts_by_its_sample_weight(depth):
    """Each cloud stands twice, under both labels, and the weights settle which it is."""
    estimator, labels = CloudClassifier(steps=40, width=8, depth=depth), ABOUT.label.to_numpy()
    X, y = ARRAYS * 2, np.r_[labels, np.where(labels == "case", "control", "case")]
    for weights, right in (([9, 1], labels), ([1, 9], y[18:])):
        assert estimator.fit(X, y, sample_weight=np.repeat(weights, 18)).score(ARRAYS, right) > 0.8
    alone = clone(estimator).fit(ARRAYS, labels).predict_proba(ARRAYS)
    estimator.fit(X, y, sample_weight=np.repeat([2, 0], 18))
    np.testing.assert_allclose(estimator.predict_proba(ARRAYS), alone, atol=1e-6)


def test_labels_in_two_spellings_are_one_class():
    labels = ["Control", *ABOUT.label[1:]]
    with pytest.warns(sdnlab.InputWarning, match="took 'control', 'Control' for one name"):
        assert [*CloudClassifier(**TINY).fit(ARRAYS, labels).classes_] == ["case", "control"]


@pytest.mark.filterwarnings("ignore::sdnlab.InputWarning")
def test_a_table_that_holds_its_answers_is_fitted_as_by_command():
    classifier = CloudClassifier(**TINY).fit(CELLS)
    assert [*classifier.classes_] == ["case", "control"]
    assert classifier.score(CELLS, "label") == classifier.score(FRAMES, ABOUT.label)
    regressor = CloudRegressor(**TINY).fit(CELLS, "score")
    assert regressor.model_.columns == tuple(MARKERS)
    np.testing.assert_allclose(regressor.predict(CELLS), regressor.predict(FRAMES), rtol=1e-5)
    assert regressor.score(CELLS) == pytest.approx(regressor.score(FRAMES, ABOUT.score), rel=1e-4)
    assert CloudPredictor(steps=2).fit(treated(3, 20)).model_.stages == ("before", "after")


@pytest.mark.parametrize("is_started", [False, True])
def test_a_fit_leaves_a_cards_generator_as_it_was(is_started, monkeypatch):
    torch.manual_seed(7)
    state = ["drawn from" if is_started else 7]
    for name, stand_in in {
        "is_initialized": lambda: is_started,
        "device_count": lambda: 1,
        "get_rng_state": lambda _: state[-1],
        "set_rng_state": lambda found, _: state.append(found),
        "manual_seed_all": state.append,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    CloudClassifier(**TINY, random_state=3, device="cpu").fit(ARRAYS, ABOUT.label)
    assert 3 in state and state[-1] == state[0]


def test_an_error_names_parameters_and_not_flags():
    with pytest.raises(sdnlab.InputError, match=r"^layers gives .* leave out width$"):
        CloudClassifier(layers="integrate(8)", width=8).fit(ARRAYS, ABOUT.label)
