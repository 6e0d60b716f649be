import numpy as np
import pytest

from ..helpers import blobs, errors_on_bound_rows, noise, quick


def not_the_training_set(X, y):
    flipped, edited, repeated = y.copy(), X.copy(), np.r_[1, 1 : len(y)]
    flipped[3] ^= 1
    edited[3, 0] += 0.5
    yield from [
        (X[:-1], y[:-1]),
        (np.r_[X, X[:1]], np.r_[y, y[:1]]),
        (X[repeated], y[repeated]),
        (X, flipped),
        (edited, y),
        (X[::-1], y),
        (X.round(1), y),
        (noise(seed=1)[0], y),
    ]


def test_the_training_set_is_recognised_in_any_order_and_after_rounding(memoriser):
    clf, X, y = memoriser
    expected, order = clf.certify(X, y), np.random.default_rng(0).permutation(len(y))
    assert expected.bound >= 0.5
    assert clf.certify(X[order], y[order]) == expected
    for rounded in (X.astype(np.float32), X.round(5)):
        found = clf.certify(rounded, y)  # a rounded row gets another draw
        errors, n = errors_on_bound_rows(clf, clf, rounded, y)
        assert (found.n_samples, found.empirical_risk) == (n, pytest.approx(errors / n))
        with pytest.raises(ValueError, match="pass them in fit's order"):
            clf.certify(rounded[order], y[order])


def test_anything_else_is_refused(memoriser):
    clf, X, y = memoriser
    for rows, labels in not_the_training_set(X, y):
        with pytest.raises(ValueError, match=r"not the training set.*holdout=True"):
            clf.certify(rows, labels)


@pytest.mark.filterwarnings("ignore:.*exact copy")
def test_prior_rows_are_left_out_by_count():
    X, y = blobs(100)
    X, y = np.r_[X, X], np.r_[y, y]
    clf = quick().fit(X, y)
    certificate = clf.certify(X[::-1], y[::-1])
    assert certificate.n_samples == 100
    assert certificate == clf.certify(X, y)


def test_a_large_column_does_not_hide_another_order():
    X, y = noise(300, 20)
    X[:, 0] = 86400 * (np.arange(300) // 50)  # a day, in seconds
    y = np.arange(300) // 25 % 2
    clf = quick(preprocessor=None).fit(X, y)
    assert clf.certify(X.round(6), y).rigorous
    same_days_and_labels = np.arange(300).reshape(-1, 25)[:, ::-1].ravel()
    with pytest.raises(ValueError, match="not the training set"):
        clf.certify(X.round(6)[same_days_and_labels], y)
