import pickle

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpacbayes import PACBayesMLPRegressor, certify
from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.storage import pack

from ..helpers import messy, people

NOISE = 0.3
BEST_DISTANCE = NOISE * stats.norm.ppf(0.95)


def quick(**params):
    defaults = {"hidden_layer_sizes": 8, "pretrain_epochs": 15, "max_epochs": 2, "random_state": 0}
    return PACBayesMLPRegressor(**defaults | params)


def plane(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3))
    return X, X[:, 0] - X[:, 1] + NOISE * rng.standard_normal(n)


def share_within(distance, model, X, y):
    return np.mean(np.abs(model.predict(X) - y) <= distance)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([quick()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_no_check_is_waived_by_a_tag():
    tags = get_tags(PACBayesMLPRegressor())
    assert not tags.non_deterministic
    assert not tags.regressor_tags.poor_score


@pytest.mark.parametrize(
    ("params", "most"),
    [
        ({"hidden_layer_sizes": "auto"}, 1.35),
        ({"n_votes": 3, "activation": "tanh"}, 1.7),
        ({"prior": "random", "hidden_layer_sizes": (), "max_epochs": 40}, 2),
    ],
)
def test_the_distance_holds_and_is_near_the_noise(params, most):
    X, y = plane(1000)
    reg = quick(**params).fit(X, y)
    certificate = reg.certify(X, y)
    certificate.verify()
    assert certificate.rigorous
    assert BEST_DISTANCE < certificate.bound < most * BEST_DISTANCE
    assert share_within(certificate.bound, reg, *plane(5000, seed=1)) > 0.9


@pytest.mark.parametrize(
    "params", [{"hidden_layer_sizes": "auto"}, {"prior": "random", "lambda_grid": [0.1]}]
)
def test_the_prior_and_the_targets_scale_are_blind_to_the_bound_rows(params):
    def prior(X, y):
        model = quick(**params, pretrain_epochs=3).fit(X, y)._model
        predictor = model.predictor
        variances = [layer.prior_variance for layer in predictor.posterior.layers]
        scales = predictor.target_centre, predictor.target_scale, pack(predictor.encoder)
        fixed = predictor.posterior.prior_means, variances, scales, pack(model.error_size)
        return digest(list(fixed)), np.delete(np.arange(len(y)), model.prior_indices)

    X, y = plane()
    y *= 1 + np.abs(X[:, 2])
    before, bound = prior(X, y)
    X[bound], y[bound] = 30 * X[bound] - 5, 1000 * y[bound] + 77
    assert prior(X, y)[0] == before


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_bound_follows_the_unit_of_y(prior):
    X, y = plane(600)
    bound = quick(prior=prior).fit(X, y).certify(X, y).bound
    for unit in (1e-200, 2.54, -1e200)[: 3 if prior == "learned" else 2]:
        scaled = quick(prior=prior).fit(X, unit * y).certify(X, unit * y).bound
        # A posterior is measured by other draws, which may move it to the next fixed distance.
        tolerance = 0.3 if unit < 0 else 0.03 if prior == "random" else 1e-6
        assert scaled / abs(unit) == pytest.approx(bound, rel=tolerance)


TARGETS = {
    "offset": (lambda y: y + 1e9, 0.8),
    "skewed": (np.exp, 4),
    "mostly zero": (lambda y: np.maximum(y - 1, 0), 0.5),
    "integer": (lambda y: np.round(10 * y).astype(int), 8),
    "one wild outlier": (lambda y: np.where(y == y.max(), 1e250, y), 0.8),
}


@pytest.mark.parametrize("name", TARGETS)
def test_targets_as_they_come(name):
    (X, y), (change, most) = plane(3600), TARGETS[name]
    X, X_new, y, y_new = X[:600], X[600:], change(y[:600]), change(y[600:])
    reg = quick().fit(X, y)
    bound = reg.certify(X, y).bound
    assert bound < most
    assert share_within(bound, reg, X_new, y_new) > 0.9


def test_a_wild_outlier_among_the_prior_rows_does_no_harm():
    X, y = plane(600)
    y[quick().fit(X, y).prior_indices_[0]] = -1e250
    assert quick().fit(X, y).certify(X, y).bound < 0.8


def test_the_prior_rows_may_all_have_one_target():
    X, y = plane(100)
    y[quick().fit(X, y).prior_indices_] = 5
    np.testing.assert_allclose(quick().fit(X, y).predict(X), 5, atol=2.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: np.where(y > 2, np.nan, y), "missing"),
        (lambda y: np.where(y > 2, np.inf, y), "infinity"),
        (lambda y: np.where(y > 2, 1e308, y), "rescale"),
        (np.ones_like, "constant"),
        (lambda y: np.where(y > 0, "high", "low"), "must hold numbers"),
        (lambda y: np.c_[y, y], "1d array"),
    ],
)
def test_a_bad_target_is_named_and_leaves_no_model(change, message):
    X, y = plane(60)
    reg = quick().fit(X, y)
    with pytest.raises(ValueError, match=message):
        reg.fit(X, change(y))
    with pytest.raises(NotFittedError):
        reg.predict(X)


def test_a_raw_table_survives_pickling_and_any_order():
    X, _ = messy()
    y = np.log(X["income"]) + (X["city"] == "Oslo")
    reg = quick(pretrain_epochs=40).fit(X, y)
    copy, order = pickle.loads(pickle.dumps(reg)), np.random.default_rng(0).permutation(len(y))
    assert reg.score(X, y) > 0.9
    np.testing.assert_allclose(copy.predict(X.iloc[order]), reg.predict(X)[order], rtol=1e-12)
    assert copy.certify(X.iloc[order], y.iloc[order]) == reg.certify(X, y)


def test_sparse_rows_and_the_pretrained_weights_are_in_ys_units():
    X, y = plane()
    reg = quick(hidden_layer_sizes=(), preprocessor=None, pretrain_epochs=150)
    (weights,) = reg.fit(sparse.csr_matrix(X), 100 * y + 50).pretrained_weights_
    np.testing.assert_allclose(weights[:, 0], [100, -100, 0, 50], atol=12)


def test_a_clean_line_is_not_bent_by_the_encoding():
    X, _ = plane(600)
    y = X.sum(1)
    reg = quick(hidden_layer_sizes=(), pretrain_epochs=300).fit(X, y)
    assert reg.certify(X, y).bound < 0.01  # with the classifier's encoding, it is about 0.1


def test_a_search_in_a_pipeline_is_paid_for():
    X, y = plane()
    search = GridSearchCV(quick(), {"hidden_layer_sizes": [4, 8]}, cv=2)
    certificate = certify(make_pipeline(StandardScaler(), search).fit(X, y), X, y)
    assert certificate.rigorous
    assert certificate.ledger["search: the other 1 of 2 candidates"] == pytest.approx(0.025)


def test_subjects_stay_whole_and_count_once():
    X, _, who = people(150)
    reg = quick().fit(X, X[:, 0], subjects=who)
    in_prior = set(who[reg.prior_indices_])
    assert np.isin(who, list(in_prior)).sum() == len(reg.prior_indices_)
    assert reg.certify(X, X[:, 0]).n_samples == 150 - len(in_prior)


def test_a_transformed_target_needs_fresh_rows():
    (X, y), (X_new, y_new) = plane(), plane(seed=1)
    model = TransformedTargetRegressor(quick(), func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    with pytest.raises(TypeError, match="holdout=True"):
        certify(model, X, np.exp(y))
    errors = np.sort(np.abs(model.predict(X_new) - np.exp(y_new)))
    rank = int(stats.binom.isf(0.05, len(errors), 0.9))
    assert certify(model, X_new, np.exp(y_new), holdout=True).bound == errors[rank]
