import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import recall_score

from skpacbayes import PACBayesMLPClassifier

from ..helpers import blobs, quick

PRIORS = pytest.mark.parametrize("prior", ["learned", "random"])


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize(("n", "batch_size"), [(2, "auto"), (3, 1), (9, 500), (33, 16), (33, 32)])
def test_few_rows_and_odd_batches(prior, n, batch_size):
    X, y = blobs(n)[0], np.arange(n) % 2
    certificate = quick(prior=prior, batch_size=batch_size).fit(X, y).certify(X, y, 1e-3)
    assert 0.5 <= certificate.bound <= 1


@pytest.mark.parametrize(
    ("name", "ceiling"),
    [("credit", 0.34), ("hypothyroid", 0.03), ("nursery", 0.005), ("segment", 0.04)],
)
def test_the_shared_tables_fit_as_they_are_read(name, ceiling, shared_data):
    table = pd.read_csv(shared_data / "tables" / f"{name}.csv")
    X, y = table.drop(columns="label"), table["label"]
    certificate = PACBayesMLPClassifier(random_state=0).fit(X, y).certify(X, y)
    assert certificate.rigorous
    assert certificate.bound < ceiling


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("hidden", "epochs"), [(100, 40), ("auto", 15)])
def test_large_numbers_are_learned_without_a_preprocessor(container, hidden, epochs):
    X, y = load_breast_cancer(return_X_y=True)
    clf = quick(hidden_layer_sizes=hidden, preprocessor=None, pretrain_epochs=epochs)
    assert clf.fit(container(X), y).certify(container(X), y).bound < 0.2


@PRIORS
def test_class_weight_raises_recall_and_the_error_stays_unweighted(prior):
    X, y = blobs(3000, gap=1.0)
    keep = (y == 0) | (np.arange(len(y)) % 8 == 0)
    X, y = X[keep], y[keep]
    plain, weighted = (
        quick(prior=prior, class_weight=w, max_epochs=20).fit(X, y) for w in (None, "balanced")
    )
    assert recall_score(y, weighted.predict(X)) > recall_score(y, plain.predict(X)) + 0.2
    assert weighted.certify(X, y).empirical_risk == pytest.approx(
        1 - weighted.score(X, y), abs=0.03
    )


@pytest.mark.parametrize("hidden", ["auto", 64])
def test_class_weight_moves_a_network_that_can_memorise_its_rows(hidden):
    (X, y), (X_new, y_new) = (blobs(n, n_columns=40, gap=1.0, seed=n) for n in (600, 2000))
    clf = quick(hidden_layer_sizes=hidden, pretrain_epochs=40, class_weight={1: 10}).fit(X, y)
    assert recall_score(y_new, clf.predict(X_new)) > 0.95  # 0.76 at best without the weight


def test_the_scale_of_small_numbers_does_not_matter():
    X, y = blobs()
    first, second = (quick(preprocessor=None).fit(X / d, y).predict(X / d) for d in (8, 8192))
    assert np.mean(first != second) < 0.02
    assert np.mean(second != y) < 0.1
