import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import false_alarms
from skpacbayes import NotRigorousWarning, certify, derandomize
from skpacbayes._checks import diagnostics

from ..helpers import blobs, noise, quick

ROWS = {
    "continuous": lambda rng: rng.standard_normal((600, 20)),
    "rounded": lambda rng: rng.standard_normal((600, 6)).round(1),
    "ratings": lambda rng: rng.integers(1, 6, (600, 6)),
    "flags": lambda rng: rng.integers(2, size=(600, 16)),
    "sparse": lambda rng: sparse.random(600, 200, 0.03, "csr", random_state=rng),
}


def oversampled(y, factor):
    rare = np.flatnonzero(y == 1)
    return np.r_[: len(y), np.random.default_rng(0).choice(rare, (factor - 1) * len(rare))]


@pytest.mark.parametrize("factor", [2, 9])
@pytest.mark.parametrize("kind", ROWS)
def test_an_oversampled_class_is_a_violation(kind, factor):
    rng = np.random.default_rng(0)
    X, y = ROWS[kind](rng), (rng.random(600) < 0.1).astype(int)
    rows = oversampled(y, factor)
    with pytest.warns(NotRigorousWarning, match="oversampling.*subjects="):
        assert not quick().fit(X[rows], y[rows]).certify(X[rows], y[rows]).rigorous


def test_a_table_that_was_doubled_is_a_violation_unless_the_copies_share_a_subject():
    (X, y), rows = noise(), np.r_[:200, :200]
    X, y = X[rows], y[rows]
    with pytest.warns(NotRigorousWarning, match="exact copy"):
        assert not quick().fit(X, y).certify(X, y).rigorous
    assert quick().fit(X, y, subjects=rows).certify(X[::-1], y[::-1], subjects=rows[::-1]).rigorous


def test_subjects_do_not_excuse_copies_of_one_class_within_them():
    X, y = noise(600)[0], (np.random.default_rng(0).random(600) < 0.1).astype(int)
    rows = oversampled(y, 9)
    with pytest.warns(NotRigorousWarning, match="oversampling"):
        quick().fit(X[rows], y[rows], subjects=rows // 20).certify(X[rows], y[rows])
    assert quick().fit(X[rows], y[rows], subjects=rows).certify(X[rows], y[rows]).rigorous


def test_copies_that_a_small_population_would_give_are_only_a_doubt():
    (X, y), rows = noise(), np.random.default_rng(0).integers(200, size=500)
    with pytest.warns(UserWarning, match="exact copy"):
        certificate = quick().fit(X[rows], y[rows]).certify(X[rows], y[rows])
    assert certificate.rigorous
    assert "exact copy" in " ".join(certificate.assumptions)


def test_runs_of_similar_rows_draw_a_warning_unless_subjects_are_given():
    (X, y), who = noise(60, 10), np.arange(300) // 5
    X, y = X[who] + 0.2 * noise(300, 10, seed=1)[0], y[who]
    with pytest.warns(UserWarning, match="next row.*subjects="):
        assert "next row" in " ".join(quick().fit(X, y).certify(X, y).assumptions)
    assert quick().fit(X, y, subjects=who).certify(X, y).rigorous


@pytest.mark.parametrize("scaled", [False, True])
def test_a_row_number_that_tells_the_label_is_a_violation_after_any_split(scaled):
    X, y = noise(300, 3)
    frame = pd.DataFrame(X).rename(columns=str).reset_index(names="Unnamed: 0").sample(200)
    y = np.sort(y)[frame.index]
    model = make_pipeline(StandardScaler() if scaled else None, quick())
    with pytest.warns(UserWarning, match="column ('Unnamed: 0'|0) looks like a row number"):
        model.fit(frame, y)
    with pytest.warns(NotRigorousWarning, match="gives away the label"):
        assert not certify(model, frame, y).rigorous
        export, _ = derandomize(model, frame, y)
        for fitted in (model, export):
            assert not certify(fitted, frame + 0.5, y[::-1], holdout=True).rigorous


def test_a_row_number_in_a_shuffled_file_only_draws_a_warning():
    X, y = blobs()
    frame = pd.DataFrame(X).rename(columns=str).reset_index()
    with pytest.warns(UserWarning, match=r"'index' looks like a row number"):
        assert quick().fit(frame, y).certify(frame, y).rigorous


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_a_frozen_network_is_caught_on_its_own_rows(solver):
    (X, y), other = noise(400), noise(400, seed=1)
    network = MLPClassifier(64, max_iter=60, learning_rate_init=0.02, random_state=1, solver=solver)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(X, y)
    (finding,) = diagnostics.find_prior_trained_on(network, X, y)
    assert finding.is_violation
    assert not list(diagnostics.find_prior_trained_on(network, *other))


def test_the_birthday_bound_holds_on_every_small_sample(monkeypatch):
    monkeypatch.setattr(diagnostics, "_ALARM_NATS", -np.log(0.1))
    draws = np.array(list(itertools.product(range(6), repeat=6)))
    alarms = np.array([diagnostics.are_too_distinct(6, d, 6) for d in range(1, 7)])
    n_distinct = (np.diff(np.sort(draws), prepend=-1) > 0).sum(1)
    assert 0 < alarms[n_distinct - 1].mean() <= 0.1


@pytest.mark.parametrize("name", false_alarms.CHECKS)
def test_honest_samples_raise_no_alarm(name):
    found = false_alarms.measure(None, name, 40)
    assert found["violations"] == 0
    assert found["warnings"] <= (2 if "subjects" in name else 0)  # which warn at a tail of 1%


def test_the_shared_tables_are_rigorous_as_they_come_and_the_speakers_are_noticed(shared_data):
    def certificate(table):
        X, y = table.drop(columns="label"), table.label
        return quick(pretrain_epochs=1, max_epochs=1).fit(X, y).certify(X, y)

    files = sorted(shared_data.glob("tables/*.csv"))
    assert files
    assert [file.name for file in files if not certificate(pd.read_csv(file)).rigorous] == []
    with pytest.warns(UserWarning, match="subjects="):
        certificate(pd.read_csv(shared_data / "subjects/vowel.csv").drop(columns="speaker"))
