import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.neural_network import MLPRegressor

from skpacbayes import Certificate, matches
from skpacbayes._nets.export.intervals import prediction_interval

from .. import helpers
from ..nets.test_regressor import plane, quick


def fan(n=1500, seed=0):
    """The noise grows with a column that says nothing about the mean."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X, 2 * X[:, 0] + fan_sd(X) * rng.standard_normal(n)


def fan_sd(X):
    return 0.05 + np.abs(X[:, 1])


def n_outside(model, X, y):
    low, high = model.predict(X).T
    return int(((y < low) | (y > high)).sum())


@pytest.fixture(scope="module")
def fitted():
    return quick(pretrain_epochs=25).fit(*fan())


@pytest.mark.parametrize(("coverage", "n_candidates"), [(0.9, 1), (0.6, 5)])
def test_just_as_many_bound_rows_are_missed_as_the_binomial_allows(fitted, coverage, n_candidates):
    (X, y), rows = fan(), np.delete(np.arange(len(fan()[1])), fitted.prior_indices_)
    model, certificate = prediction_interval(
        fitted, X, y, coverage=coverage, n_candidates=n_candidates
    )
    allowed = stats.binom.ppf(0.05 / n_candidates, len(rows), 1 - coverage) - 1
    assert n_outside(model, X[rows], y[rows]) == allowed
    assert certificate.empirical_risk == pytest.approx(allowed / len(rows))
    assert certificate.bound == pytest.approx(1 - coverage)
    assert certificate.at_least == pytest.approx(coverage)
    assert certificate.rigorous
    Certificate.from_dict(certificate.to_dict()).verify()


def test_the_widths_follow_the_noise_and_the_true_coverage_holds(fitted):
    model, certificate = prediction_interval(pickle.loads(pickle.dumps(fitted)), *fan())
    X, _ = fan(5000, seed=1)
    low, high = model.predict(X).T
    truth = stats.norm(2 * X[:, 0], fan_sd(X))
    assert 0.9 < np.mean(truth.cdf(high) - truth.cdf(low)) < 0.95
    assert np.corrcoef(high - low, fan_sd(X))[0, 1] > 0.9
    assert np.mean(high - low) < 2 * fitted.certify(*fan()).bound
    assert type(model[-1]) is MLPRegressor
    assert matches(certificate, model)
    assert (np.diff(model.predict(1e6 * X)) > 0).all()


def test_skewed_errors_shift_the_interval():
    X, _ = plane(1000)
    y = X[:, 0] + np.random.default_rng(1).exponential(size=1000)
    reg = quick().fit(X, y)
    low, high = prediction_interval(reg, X, y)[0].predict(X).T
    assert np.mean(high - reg.predict(X)) > 1.5 * np.mean(reg.predict(X) - low)


@pytest.mark.filterwarnings("ignore:There are few distinct rows")
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-100, 0), (1, 1e9)])
def test_ties_on_a_limit_stay_inside_in_any_batch(unit, offset):
    X, y = helpers.few_distinct(300, seed=0)
    y = unit * y + offset
    model, certificate = prediction_interval(quick().fit(X, y), X, y)
    assert certificate.bound == pytest.approx(0.1)  # and not the lower limit that ties would give
    on_a_limit = np.isclose(model.predict(X) - y[:, None], 0, atol=1e-3 * unit).any(1)
    assert on_a_limit.sum() > 10
    assert not any(n_outside(model, X[[i]], y[[i]]) for i in np.flatnonzero(on_a_limit))


@pytest.mark.parametrize("params", [{"prior": "random"}, {"activation": "tanh"}])
def test_fresh_rows_certify_any_regressor_of_ours(params):
    reg, (X, y) = quick(**params).fit(*plane()), plane(seed=1)
    model, certificate = prediction_interval(reg, X, y, holdout=True)
    assert certificate.rigorous
    assert n_outside(model, X, y) == stats.binom.ppf(0.05, 400, 0.1) - 1
    assert np.ptp(np.diff(model.predict(X))) < 1e-9


def test_subjects_count_once():
    X, _, who = helpers.people(200)
    y = X[:, 0] + np.random.default_rng(0).standard_normal(200)[who]
    reg = quick().fit(X, y, subjects=who)
    _, certificate = prediction_interval(reg, X, y)
    certificate.verify()
    assert certificate.n_samples == len(set(np.delete(who, reg.prior_indices_)))


def test_what_cannot_be_certified_is_refused(fitted):
    X, y = fan()
    with pytest.raises(ValueError, match="not the training set"):
        prediction_interval(fitted, *fan(seed=1))
    with pytest.raises(ValueError, match="fresh"):
        prediction_interval(fitted, X, y, holdout=True)
    with pytest.raises(ValueError, match="at least 2,995 rows"):
        prediction_interval(fitted, X, y, coverage=0.999)
    with pytest.raises(ValueError, match="coverage must be"):
        prediction_interval(fitted, X, y, coverage=90)
    with pytest.raises(ValueError, match="holdout=True"):
        prediction_interval(quick(prior="random").fit(*plane()), *plane())
    with pytest.raises(TypeError, match="takes a PACBayesMLPRegressor"):
        prediction_interval(helpers.quick().fit(*helpers.blobs()), *helpers.blobs())
