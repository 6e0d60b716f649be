import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skpacbayes import GeometricGrid
from skpacbayes._nets.fitting import Labelled
from skpacbayes._nets.mlp import memory

from ..helpers import blobs, quick

PRIORS = pytest.mark.parametrize("prior", ["learned", "random"])


@PRIORS
@pytest.mark.parametrize(
    ("params", "advice"),
    [
        ({"hidden_layer_sizes": (10**6, 10**6)}, "weights. Lower hidden_layer_sizes"),
        ({"hidden_layer_sizes": 10**30}, "Lower hidden_layer_sizes"),
        ({"n_votes": 10**12}, "n_votes"),
        ({"lambda_grid": np.broadcast_to(0.1, 10**12)}, "GeometricGrid"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(prior, params, advice):
    X, y = blobs()
    clf = quick(prior=prior).fit(X, y).set_params(**params)
    with pytest.raises(MemoryError, match=advice):
        clf.fit(X, y)
    with pytest.raises(NotFittedError):
        clf.certify(X, y)


def test_a_containers_limit_counts(monkeypatch, tmp_path):
    X, y = blobs(5000, n_columns=50)
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "limit"])
    (tmp_path / "limit").write_text("1000000\n")
    with pytest.raises(ValueError, match="5,000 rows of 50 numbers"):
        quick().fit(X, y)
    (tmp_path / "limit").write_text("max\n")
    assert quick(pretrain_epochs=2).fit(X, y).score(X, y) > 0.9


def test_the_classes_and_the_subspace_count(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e8)
    X, _ = blobs(10_000)
    with pytest.raises(MemoryError, match="4,000 classes"):
        quick(hidden_layer_sizes=()).fit(X, np.arange(len(X)) % 4000)
    X, y = sparse.eye(100, 100_000, format="csr"), np.arange(100) % 2
    clf = quick(prior="random", hidden_layer_sizes=(), pretrain_epochs=1, max_epochs=1)
    with pytest.raises(MemoryError, match="128 directions in 100,000 columns"):
        clf.fit(X, y)
    assert clf.set_params(covariance="diagonal").fit(X, y).certify(X, y).rigorous


def test_the_networks_that_auto_tries_count(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 5e8)  # it would take about 600 MB
    X, y = sparse.eye(400, 20_000, format="csr"), np.arange(400) % 100
    with pytest.raises(MemoryError, match=r"'auto' tries .* 20,000 columns to 100 outputs"):
        quick(hidden_layer_sizes="auto").fit(X, y)
    assert quick(pretrain_epochs=1, max_epochs=1).fit(X, y).predict(X).shape == (400,)


@PRIORS
def test_a_geometric_grid_takes_no_memory_however_fine(prior):
    X, y = blobs()
    clf = quick(prior=prior, lambda_grid=GeometricGrid(b=1e12)).fit(X, y)
    tracemalloc.start()
    clf.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # one factor of e in this grid would take 8 TB


@pytest.mark.parametrize("n_first", [0, 7000])
def test_rows_are_divided_whole_and_without_a_copy(n_first):
    rng = np.random.default_rng(0)
    rows, order = rng.random((20_000, 301), dtype=np.float32), rng.permutation(20_000)
    indices = order[:n_first], np.sort(order[8000:])  # some rows go to neither part
    data = Labelled(rows.copy(), np.arange(20_000), -np.arange(20_000))
    tracemalloc.start()
    parts = data.divide(*indices)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
    for part, index in zip(parts, indices, strict=True):
        for found, expected in zip(part, (rows[index], index, -index), strict=True):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("preprocessor", ["auto", None])
def test_fit_does_not_overwrite_the_users_rows(preprocessor):
    X, y = blobs()
    given = X.astype(np.float32)
    quick(preprocessor=preprocessor).fit(given, y)
    np.testing.assert_array_equal(given, X.astype(np.float32))
