import contextlib
import re

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split

from skpacbayes import PACBayesMLPClassifier

from ..helpers import blobs, noise, quick

PRIORS = pytest.mark.parametrize("prior", ["learned", "random"])


@contextlib.contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_digits_with_the_defaults():
    X, X_new, y, y_new = train_test_split(
        *load_digits(return_X_y=True), test_size=0.2, random_state=0
    )
    clf = PACBayesMLPClassifier(random_state=0).fit(X, y)
    certificate = clf.certify(X, y)
    assert 1 - clf.score(X_new, y_new) < certificate.bound < 0.07
    assert certificate.rigorous
    assert certificate.n_samples == len(y) - len(clf.prior_indices_)
    assert certificate.bound < clf.evidence(X, y).certify().bound


@PRIORS
@pytest.mark.parametrize("covariance", ["diagonal", "subspace"])
@pytest.mark.parametrize(
    ("hidden", "activation", "n_classes"),
    [((), "relu", 2), (8, "tanh", 3), ((12, 8, 8), "relu", 3), ((8,), "logistic", 2)],
)
def test_any_shape_learns_and_is_certified(prior, covariance, hidden, activation, n_classes):
    (X, y), (X_new, y_new) = blobs(400, n_classes), blobs(4000, n_classes, seed=1)
    clf = quick(
        prior=prior, covariance=covariance, hidden_layer_sizes=hidden, activation=activation
    )
    clf.set_params(max_epochs=30).fit(X, y)
    assert 1 - clf.score(X_new, y_new) < clf.certify(X, y).bound < 0.45
    assert {name: len(values) for name, values in clf.history_.items()} == dict.fromkeys(
        ["error", "kl", "bound", "posterior_sd"], 30
    )


@PRIORS
def test_random_labels_are_never_certified_below_a_half(prior):
    X, y = noise(300, 100)
    assert PACBayesMLPClassifier(prior=prior, random_state=0).fit(X, y).certify(X, y).bound >= 0.5


def test_optimising_the_posterior_lowers_the_bound():
    X, y = blobs(600)
    short, long = (quick(prior="random", max_epochs=n).fit(X, y).certify(X, y) for n in (1, 40))
    assert long.bound < 0.7 * short.bound


def test_a_useful_direction_of_low_variance_is_not_lost():
    X, y = noise(12_000, 300)
    X *= 0.65
    X[:, 0] = 0.5 * (2 * y - 1)
    assert (
        quick(prior="random", max_epochs=10, pretrain_epochs=5).fit(X, y).certify(X, y).bound < 0.45
    )


@PRIORS
def test_the_same_seed_gives_the_same_model_and_certificate(prior):
    X, y = blobs()
    first, again, other = (quick(prior=prior, random_state=s).fit(X, y) for s in (1, 1, 2))
    assert first.certify(X, y) == again.certify(X, y) == first.certify(X, y) != other.certify(X, y)
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))


def test_n_jobs_changes_no_result():
    X, y = blobs(4000)
    clf = quick(hidden_layer_sizes=100, pretrain_epochs=1).fit(X, y)
    assert clf.certify(X, y) == clf.set_params(n_jobs=2).certify(X, y)


@pytest.mark.parametrize(
    "params", [{}, {"prior": "random"}, {"preprocessor": Nystroem(n_components=5)}], ids=str
)
def test_global_state_is_left_alone(params):
    def state():
        numpy_state = np.random.get_state()[1:3]  # noqa: NPY002
        settings = torch.get_num_threads(), torch.get_default_dtype(), np.geterr()
        return numpy_state[0].tobytes(), numpy_state[1], torch.get_rng_state().tolist(), settings

    X, y = blobs()
    torch.set_num_threads(2)
    try:
        before = state()
        clf = quick(random_state=None, **params).fit(X, y)
        clf.predict(X), clf.certify(X, y), clf.derandomize(X, y)
        assert state() == before
    finally:
        torch.set_num_threads(1)


@PRIORS
@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, float64_default, lambda: torch.autocast("cpu")]
)
def test_the_callers_torch_mode_changes_nothing(prior, mode):
    X, y = blobs(n_classes=3)
    expected = quick(prior=prior).fit(X, y).certify(X, y)
    with mode():
        assert quick(prior=prior).fit(X, y).certify(X, y) == expected


def test_set_params_without_fit_changes_neither_predict_nor_certify():
    X, y = blobs()
    clf = quick().fit(X, y)
    before = clf.predict_proba(X), clf.certify(X, y)
    clf.set_params(prior="random", activation="tanh", n_votes=9, random_state=5, preprocessor=None)
    clf.set_params(lambda_grid=[1.0], hidden_layer_sizes=3, prior_fraction=0.1)
    clf.prior_indices_[:] = 0
    clf.pretrained_weights_[0][:] = 0
    np.testing.assert_array_equal(clf.predict_proba(X), before[0])
    assert clf.certify(X, y) == before[1]


@PRIORS
def test_a_diverged_fit_raises_and_leaves_nothing_to_certify(prior):
    X, y = blobs()
    clf = quick(prior=prior).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        clf.set_params(learning_rate=1e6).fit(X, y)
    with pytest.raises(NotFittedError):
        clf.certify(X, y)


def test_an_interrupted_fit_leaves_nothing_to_certify(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    X, y = blobs()
    clf = quick().fit(X, y)
    monkeypatch.setattr("skpacbayes._nets.mlp.fitting._train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        clf.fit(X, y)
    assert not [name for name in vars(clf) if name.endswith("_")]
    for method in (clf.certify, clf.evidence, clf.derandomize, clf.score):
        with pytest.raises(NotFittedError):
            method(X, y)


@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": (8, 0)},
        {"lambda_grid": []},
        {"lambda_grid": [0.1, -1]},
        {"lambda_grid": ["a"]},
        {"prior_fraction": 1.1},
        {"class_weight": {7: 2}},
        {"class_weight": {0: -1}},
        {"device": "abacus"},
        {"device": "cuda:99"},
        {"n_votes": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick(**params).fit(*blobs())


def test_verbose(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # a narrow terminal cuts off the figures
    X, y = blobs()
    silent = quick().fit(X, y).certify(X, y)
    assert capsys.readouterr() == ("", "")
    clf = quick(verbose=True).fit(X, y)
    assert re.search(r"posterior: 100%.*2/2.*bound=0\.", capsys.readouterr().err)
    assert clf.certify(X, y) == silent
    assert re.search(r"certify: 100%.*bound=0\.", capsys.readouterr().err)
