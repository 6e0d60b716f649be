"""Which distribution `fit` keeps, and what the user can see of the posterior."""

import dataclasses
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from matplotlib import pyplot
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.distributions import MultivariateNormal, kl_divergence

from skpacbayes import (
    Certificate,
    GaussianPrior,
    PACBayesMLPClassifier,
    PACBayesMLPRegressor,
    bounds,
    certify,
    matches,
)
from skpacbayes._proof import rules
from skpacbayes._proof.markov import RANDOM_DRAW
from skpacbayes.plots import PosteriorDisplay, TrainingCurveDisplay
from skpacbayes.recipes import Recipe

from ..helpers import blobs, errors_on_bound_rows, few_distinct, messy, noise, quick
from .test_storage import stored

X, Y = blobs(300, gap=1.5)
VAGUE = GaussianPrior([np.zeros((5, 1))], 1.0)


def regressor(**params):
    params = {"hidden_layer_sizes": 4, "pretrain_epochs": 15, "max_epochs": 2} | params
    return PACBayesMLPRegressor(random_state=0, **params)


def step_of(certificate, rule):
    (step,) = (one for one in rules.steps(certificate.arithmetic) if one["rule"] == rule)
    return step


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("keep", "posterior"),
        ("lambda_grid", 0.01),
        ("batch_size", 16),
        ("learning_rate", 0.1),
        ("covariance", "diagonal"),
    ],
)
def test_a_setting_of_the_posterior_keeps_it_with_all_of_delta(name, value):
    clf = quick(**{name: value}).fit(X, Y)
    certificate = clf.certify(X, Y)
    assert certificate.kl == clf.posterior_.kl > 0
    assert f"Because you set {name}" in certificate.predictor
    assert "PAC-Bayes" in str(certificate)
    assert not any("weighed" in purpose for purpose in certificate.ledger)
    assert "kept the prior" in clf.set_params(keep="best").fit(X, Y).certify(X, Y).predictor


def test_a_prior_that_is_asked_for_is_tested_with_all_of_delta():
    clf = quick(keep="prior", batch_size=16).fit(X, Y)
    errors, n = errors_on_bound_rows(clf, clf, X, Y)
    assert clf.certify(X, Y).bound == bounds.clopper_pearson(errors, n, 0.05)
    assert not clf.posterior_.is_kept


@pytest.mark.parametrize(
    ("params", "cause"),
    [({"prior": "random"}, "learned nothing"), ({"prior": VAGUE, "class_weight": {0: 9}}, "undo")],
)
def test_a_prior_that_is_of_no_use_cannot_be_kept(params, cause):
    with pytest.raises(ValueError, match=f"keep='prior'.*{cause}"):
        quick(keep="prior", **params).fit(X, Y)


def test_the_prior_rows_alone_decide_that_too_few_rows_are_distinct():
    few, labels = few_distinct(300, 0)
    clf = quick(keep="posterior").fit(few, labels)
    certificate = clf.certify(few, labels)
    assert "Too few rows are distinct" in certificate.predictor
    assert certificate.ledger == {"inequality: clopper_pearson": 0.05}
    is_prior = np.isin(np.arange(300), clf.prior_indices_)[:, None]
    assert not clf.fit(np.where(is_prior, few, X), labels).posterior_.is_kept
    assert clf.fit(np.where(is_prior, X, few), labels).posterior_.is_kept


def test_a_search_compares_real_posteriors_and_ends_in_a_pac_bayes_certificate():
    model = make_pipeline(StandardScaler(), quick(hidden_layer_sizes="auto", pretrain_epochs=3))
    grid = {"lambda_grid": [0.01, 0.1], "batch_size": [4, 512]}
    search = GridSearchCV(
        model,
        {f"pacbayesmlpclassifier__{k}": v for k, v in grid.items()},
        cv=2,
        scoring="neg_log_loss",
    ).fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    certificate, best = certify(search, X, Y), search.best_estimator_[-1]
    assert certificate.rigorous
    assert certificate.kl == best.posterior_.kl > 0
    assert best.posterior_.lambdas[-1] == best.lambda_grid
    assert f"λ = {best.lambda_grid}" in certificate.predictor
    assert certificate.ledger["search: the other 3 of 4 candidates"] == pytest.approx(0.0375)


def test_the_default_reports_both_bounds_that_it_weighed():
    clf = quick().fit(X, Y)
    certificate = clf.certify(X, Y)
    assert f"KL = {clf.posterior_.kl:.2f} nats" in certificate.predictor
    assert f"the prior's about {certificate.bound:.1%}" in certificate.predictor
    prior_bound, posterior_bound = clf._model.weighed
    assert f"PAC-Bayes bound was about {posterior_bound:.1%}" in certificate.predictor
    assert prior_bound < posterior_bound


@pytest.mark.parametrize("make", [quick, regressor])
def test_the_random_draw_is_recorded_and_verified(make):
    rows, y = blobs(900, gap=1.5)
    model = make(keep="posterior").fit(rows, y)
    certificate = model.certify(rows, y)
    assert RANDOM_DRAW in certificate.assumptions
    assert RANDOM_DRAW not in model.derandomize(rows, y)[1].assumptions
    Certificate.from_dict(certificate.to_dict()).verify()
    assert model.certify(rows[::-1], y[::-1]).bound == certificate.bound
    edited = certificate.to_dict()
    (step,) = (one for one in rules.steps(edited["arithmetic"]) if "uniform" in one)
    step["uniform"] = 0.19
    with pytest.raises(ValueError, match="random draw"):
        Certificate.from_dict(edited).verify()


def test_the_draw_follows_from_the_seed_and_the_data_and_nothing_follows_from_it():
    samples = [(0, X, Y), (1, X, Y), *((0, *blobs(300, seed=seed)) for seed in range(1, 5))]
    fits = [quick(keep="posterior", random_state=seed).fit(*data) for seed, *data in samples]
    assert len({fit._model.uniform for fit in fits}) > 4
    clf, before = fits[0], fits[0].certify(X, Y)
    clf._model = dataclasses.replace(clf._model, uniform=1.0)
    after = clf.certify(X, Y)
    first, second = (step_of(one, "randomised_catoni") for one in (before, after))
    assert {**first, "uniform": 1.0} == second
    assert after.bound > before.bound


@pytest.mark.parametrize("params", [{"prior": "random"}, {"recipe": Recipe(inequality="maurer")}])
def test_a_random_prior_or_a_recipe_keeps_its_own_inequality(params):
    certificate = quick(keep="posterior", **params).fit(X, Y).certify(X, Y)
    assert certificate.inequality == "maurer"
    assert RANDOM_DRAW not in certificate.assumptions


@pytest.mark.parametrize("delta", [0.05, 0.3])
def test_the_randomised_bound_covers_a_posterior_that_memorises(delta):
    """Two coins of the same bias make the prior, and Q is the Gibbs posterior on their errors."""
    n, beta, uniforms = 12, 1.0, np.maximum(0.2, np.linspace(0, 1, 20, endpoint=False))
    biases, false = np.array([0.5, 0.65, 0.8]), np.zeros(3)
    for errors in itertools.product(range(n + 1), repeat=2):
        weights = np.exp(-beta * np.array(errors))
        weights /= weights.sum()
        loss, kl = weights @ errors / n, max(0.0, stats.entropy(weights, [0.5, 0.5]))
        found = [
            rules.randomised_catoni(min(loss, 1), n, None, kl, beta, u, delta).bound
            for u in uniforms
        ]
        chances = stats.binom.pmf(errors, n, biases[:, None]).prod(1)
        false += chances * (np.array(found) < biases[:, None]).mean(1)
    assert delta / 4 < false.max() <= delta


def test_no_draw_claims_more_than_a_test_with_no_error():
    found = rules.randomised_catoni(0.0, 100, None, 0.0, 20.0, 0.2, 0.3)
    assert found.bound == pytest.approx(1 - 0.3 ** (1 / 100))


@pytest.mark.parametrize("make", [quick, regressor])
@pytest.mark.parametrize(
    "params",
    [{}, {"covariance": "diagonal"}, {"prior": "random"}, {"hidden_layer_sizes": "auto"}],
    ids=str,
)
def test_the_posteriors_arrays_give_its_kl_by_torch(make, params):
    rows, y = blobs(120, n_columns=40, gap=1.5)
    model = make(**params).fit(rows, 7 * y)
    found, total = model.posterior_, 0.0
    for name in ("means", "variances", "prior_means", "prior_variances"):
        assert [one.shape for one in found[name]] == [w.shape for w in model.pretrained_weights_]
    for i, basis in enumerate(found.bases):
        if not found.lambdas[i]:
            assert not found.variances[i].any()
            np.testing.assert_array_equal(found.means[i], model.pretrained_weights_[i])
            continue
        for unit, prior_variances in enumerate(found.prior_variances[i].T):
            covariance = np.diag(found.variances[i][:, unit])
            if basis is not None:
                changes = found.basis_variances[i][:, unit] - prior_variances[0]
                covariance = np.diag(prior_variances) + basis * changes @ basis.T
                np.testing.assert_allclose(np.diag(covariance), found.variances[i][:, unit])
            posterior = found.means[i][:, unit], covariance
            prior = found.prior_means[i][:, unit], np.diag(prior_variances)
            pair = (MultivariateNormal(*map(torch.tensor, one)) for one in (posterior, prior))
            total += float(kl_divergence(*pair))
    assert (
        found.kl == pytest.approx(total, abs=1e-7) == pytest.approx(math.fsum(found.kls), abs=1e-7)
    )
    assert total > 0


def test_a_dropped_posterior_is_stored_but_is_no_part_of_the_fingerprint():
    clf = quick().fit(X, Y)
    certificate, loaded = clf.certify(X, Y), pickle.loads(pickle.dumps(clf))
    assert loaded.posterior_.kl == quick(keep="posterior").fit(X, Y).posterior_.kl
    loaded.posterior_.means[-1][:] = 0
    assert loaded.posterior_.means[-1].any()
    loaded._model = dataclasses.replace(loaded._model, dropped=None)
    assert matches(certificate, loaded)


@pytest.mark.parametrize("n_rows", [24, 300])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_no_row_lies_within_the_posteriors_directions(n_rows, form):
    rows, y = noise(n_rows, 100)
    rows[::10] *= 100
    basis = quick(preprocessor=None).fit(form(rows), y).posterior_.bases[0]
    rows = np.column_stack([rows, np.ones(n_rows)])
    assert (np.linalg.norm(rows @ basis, axis=1) / np.linalg.norm(rows, axis=1)).max() < 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    ("name", "has_posterior"),
    [("format-1/learned", True), ("format-3/chosen", False), ("format-3/random-regressor", True)],
)
def test_an_older_model_clones_prints_and_shows_the_posterior_that_it_kept(name, has_posterior):
    model, case = stored(name)
    assert clone(model).keep == "best"
    assert "keep='best'" in repr(model)
    assert model._repr_html_()
    assert hasattr(model, "posterior_") == has_posterior
    assert model.sample_models()[0].predict(case["X"]).shape == (len(case["y"]),)


def test_an_unfitted_model_has_no_posterior():
    assert not hasattr(PACBayesMLPClassifier(), "posterior_")


def test_the_training_curve_says_that_its_posterior_was_dropped_and_magnifies_no_noise():
    clf = quick(max_epochs=5).fit(X, Y)
    display = TrainingCurveDisplay.from_estimator(clf)
    display.figure_.canvas.draw()
    assert "dropped" in display.figure_.texts[0].get_text()
    for ax in display.ax_:
        low, high = ax.get_ylim()
        assert high - low > 0.03 * high
        assert not ax.yaxis.get_offset_text().get_text()
    kept = TrainingCurveDisplay.from_estimator(quick(keep="posterior").fit(X, Y), name="kept")
    TrainingCurveDisplay.from_estimator(clf, ax=kept.ax_, name="default")
    assert [line.get_label() for line in kept.ax_[0].lines] == ["kept", "default (dropped)"]
    pyplot.close("all")


def test_the_posteriors_display_counts_every_weight_of_each_drawn_layer():
    clf = quick(prior="random").fit(X, Y)
    display = PosteriorDisplay.from_estimator(make_pipeline(clf))
    display.figure_.canvas.draw()
    counts = [[sum(bar.get_height() for bar in ax.patches) for ax in row] for row in display.ax_]
    assert counts == [[matrix.size] * 2 for matrix in clf.pretrained_weights_]
    chosen = quick(hidden_layer_sizes="auto", pretrain_epochs=1).fit(X, Y)
    assert PosteriorDisplay.from_estimator(chosen).ax_.shape == (1, 2)
    with pytest.raises(ValueError, match="2 Axes"):
        PosteriorDisplay.from_estimator(chosen, ax=display.ax_)
    pyplot.close("all")


@pytest.mark.parametrize("params", [{"prior": "random"}, {"lambda_grid": 0.3}], ids=str)
def test_drawn_models_err_as_often_as_predict_and_vary_as_the_posterior_says(params):
    clf = quick(hidden_layer_sizes=(), preprocessor=None, **params).fit(X, Y)
    X_new, y_new = blobs(20_000, gap=1.5, seed=1)
    models = clf.sample_models(150, random_state=0)
    scores = [model.score(X_new[:2000], y_new[:2000]) for model in models]
    assert np.mean(scores) == pytest.approx(clf.score(X_new, y_new), abs=0.025)
    weights = np.array([model.coefs_[0] for model in models]) * clf._model.temperature
    sd = np.sqrt(clf.posterior_.variances[0][:-1])
    standardised = (weights - clf.posterior_.means[0][:-1]) / sd
    assert all(stats.kstest(own, "norm").pvalue > 1e-3 for own in standardised[..., 0].T)


def with_dates(frame):
    return frame.assign(day=frame["visits"].to_numpy().astype("M8[D]").astype("M8[ns]"))


FRAME, NAMES = messy(100)
SCALER = StandardScaler().set_output(transform="pandas")


@pytest.mark.parametrize(
    ("rows", "preprocessor"),
    [
        (X[:100], "auto"),
        (X[:100], None),
        (sparse.csr_matrix(X[:100]), "auto"),
        (pd.DataFrame(X[:100]).astype(pd.SparseDtype(float, 0)), "auto"),
        (pd.DataFrame(X[:100]).add_prefix("x"), None),
        (pd.DataFrame(X[:100]).add_prefix("x"), SCALER),
        (FRAME.to_numpy(), "auto"),
        (with_dates(FRAME), "auto"),
        (pl.from_pandas(with_dates(FRAME)), "auto"),
        (pa.Table.from_pandas(with_dates(FRAME)), "auto"),
        (pa.Table.from_pandas(FRAME[["income", "age"]]), SimpleImputer()),
        (FRAME["city"].tolist(), CountVectorizer()),
    ],
)
def test_a_drawn_model_is_stock_and_takes_the_same_x(rows, preprocessor):
    clf = quick(preprocessor=preprocessor, lambda_grid=1e-20).fit(rows, NAMES)
    (model,) = pickle.loads(pickle.dumps(clf)).sample_models()
    np.testing.assert_allclose(model.predict_proba(rows), clf.predict_proba(rows), atol=1e-4)
    assert b"skpacbayes" not in pickle.dumps(model)


def test_a_regressors_draws_are_in_the_units_of_y_and_follow_the_seed():
    model = regressor(keep="posterior").fit(X, 100 + X[:, 0])
    first, again, other = (model.sample_models(1, seed)[0].predict(X) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert 0 < np.abs(first - other).max() < 1
    np.testing.assert_allclose(first, model.predict(X), atol=1)
    with pytest.raises(ValueError, match="n_models"):
        model.sample_models(0)


def test_a_drawn_model_knows_the_rows_that_trained_it():
    (model,) = quick().fit(X, Y).sample_models()
    with pytest.raises(ValueError, match="fresh sample"):
        certify(model, X, Y, holdout=True)
