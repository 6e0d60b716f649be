import numpy as np
import pytest
import torch
from scipy import sparse

from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.fitted.posterior import as_layers
from skpacbayes._nets.fitted.reading import read_table
from skpacbayes._nets.fitted.sampling import fixed_logits
from skpacbayes._nets.fitting import Labelled
from skpacbayes._nets.mlp import choosing, kinds, learned_prior
from skpacbayes._nets.mlp.bins import Bins, Hats
from skpacbayes._nets.storage import pack
from skpacbayes._nets.tensors import CPU

from ..helpers import blobs, errors_on_bound_rows, messy, people, quick


def auto(**params):
    return quick(**{"hidden_layer_sizes": "auto", "pretrain_epochs": 5} | params)


@pytest.mark.parametrize(
    ("form", "params"),
    [
        (np.asarray, {}),
        (np.asarray, {"preprocessor": None, "class_weight": "balanced"}),
        (sparse.csr_matrix, {}),
    ],
)
def test_the_chosen_network_is_blind_to_the_bound_rows(form, params):
    X, y = blobs(300, 3, gap=1.5)
    first = auto(**params).fit(form(X), y)
    is_bound = ~np.isin(np.arange(300), first.prior_indices_)
    X[is_bound] = 1000 * X[is_bound, ::-1] - 50
    y[is_bound] = X[is_bound, 0] > 0
    second = auto(**params).fit(form(X), y)

    def prior(clf):
        posterior = clf._model.predictor.posterior
        variances = [layer.prior_variance for layer in posterior.layers]
        return digest([posterior.prior_means, variances, clf._model.validation_confusion])

    assert prior(first) == prior(second)
    assert digest(pack(first._model.training_set)) != digest(pack(second._model.training_set))


def test_the_choice_follows_the_problem():
    X, y = blobs(500, n_columns=2)
    line = auto(pretrain_epochs=25).fit(X, y)
    rings = np.linalg.norm(X - 1.5, axis=1) > 2.3
    curve = auto(pretrain_epochs=25).fit(X, rings)
    assert line.certify(X, y).bound < 0.06
    assert curve.certify(X, rings).bound < 0.1
    assert len(curve.pretrained_weights_) > 2


def test_an_average_with_bins_is_exported_as_one_network(monkeypatch):
    pair = [kinds.Kind((7, 5), 0.03, n_bins=6), kinds.Kind((4,), 0.03, focus=1, n_members=2)]
    monkeypatch.setattr(learned_prior, "choose", lambda *_: pair)
    X, y = messy(400)
    clf = auto(pretrain_epochs=15).fit(X, y)
    fixed, certificate = clf.derandomize(X, y)
    assert fixed[-1].hidden_layer_sizes[1:] == (7 + 8, 5 + 8)
    errors, n = errors_on_bound_rows(fixed, clf, X, y)
    assert certificate.empirical_risk == pytest.approx(errors / n)
    assert errors / n < 0.1

    predictor = clf._model.predictor
    rows = predictor.encoder.transform(read_table(clf, X))
    drawn = torch.cat(list(predictor.logits(rows)), 1)[0].numpy()
    noise = drawn - fixed_logits(predictor.posterior.means, "relu", rows)
    assert 0.003 < noise[:, 1].std() < 0.03  # only the kept prior's noise, of about 0.01


@pytest.mark.parametrize("activation", ["tanh", "identity"])
def test_other_activations_are_chosen_for_too(activation):
    X, y = blobs(300, 3)
    clf = auto(activation=activation, pretrain_epochs=15).fit(X, y)
    assert clf.derandomize(X, y)[1].bound < 0.2


def test_bins_are_a_relu_layer():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.exponential(size=200), rng.integers(2, size=200), np.ones(200)]
    bins = Bins.fit(rows[:100].astype(np.float32), 5)
    assert bins.columns.tolist() == [0] * 5 + [1, 2]
    weights, new = [rng.standard_normal((8, 3))], 2 * rows[100:] - 1
    features = bins.features(CPU)(torch.tensor(new, dtype=torch.float32)).numpy()
    np.testing.assert_allclose(
        fixed_logits(bins.before(weights), "relu", new),
        fixed_logits(weights, "relu", features),
        atol=1e-4,
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_hats_are_a_relu_layer(form):
    rng = np.random.default_rng(0)
    rows = rng.random((900, 6)) * (rng.random((900, 6)) < [0.1, 1, 0.1, 0.6, 0.1, 1])
    rows[:, 5] = rows[:, 5].round()
    hats = Hats.fit(form(rows[:800].astype(np.float32)))
    assert hats.columns.tolist() == [1, 3]
    new = form((2 * rows[800:] - 0.5).astype(np.float32))
    wide = hats.appended(new)
    assert sparse.csr_matrix(wide)[:, 6:].getnnz(1).max() == 4  # two for each column
    weights = [rng.standard_normal((wide.shape[1] + 1, 5)), rng.standard_normal((6, 3))]
    for network in (weights, weights[:1]):
        np.testing.assert_allclose(
            fixed_logits(hats.before(network), "relu", new),
            fixed_logits(network, "relu", wide),
            atol=1e-4,
        )


def test_a_number_among_words_gets_bins_from_the_prior_rows_alone():
    rng = np.random.default_rng(0)
    words, hour = sparse.random(2500, 50, 0.05, random_state=0), rng.integers(12, size=(2500, 1))
    X, y = sparse.hstack([hour, words], "csr"), hour[:, 0] // 2 % 2
    clf = auto().fit(X, y)
    assert clf.derandomize(X, y)[1].bound < 0.03
    hour[np.setdiff1d(np.arange(2500), clf.prior_indices_)] += 7
    other = auto().fit(sparse.hstack([hour, words], "csr"), y)
    assert digest(other.pretrained_weights_) == digest(clf.pretrained_weights_)


def test_a_linear_rule_on_nearly_collinear_columns_is_found():
    rng = np.random.default_rng(0)
    hidden, rotation = rng.normal(size=(1500, 6)), np.linalg.qr(rng.normal(size=(6, 6)))[0]
    X, y = hidden * np.geomspace(1, 5e-3, 6) @ rotation, hidden.sum(axis=1) > 0
    assert auto(pretrain_epochs=25).fit(X, y).certify(X, y).bound < 0.04


def test_few_rows_average_the_finalists_even_if_some_are_linear(monkeypatch):
    two = [kinds.Kind((), 0, 20, ridge=1), kinds.Kind((7,), 0.03)]
    menu = kinds.FOR_CLASSES._replace(candidates=lambda *_: two)
    monkeypatch.setattr(kinds, "FOR_CLASSES", menu)
    monkeypatch.setattr(choosing, "_is_clearly_positive", lambda _: False)
    X, y = blobs(300, 3, gap=2)
    clf = auto(pretrain_epochs=20).fit(X, y)
    assert clf.pretrained_weights_[0].shape[1] == 2 * 3 + 7
    assert clf.certify(X, y).bound < 0.25


def test_a_linear_model_and_a_network_side_by_side_add_up():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 4))
    networks = [[rng.normal(size=s) for s in own] for own in ([(5, 3)], [(5, 2), (3, 6), (7, 3)])]
    trunk, last = learned_prior._side_by_side(networks)
    np.testing.assert_allclose(
        fixed_logits([*as_layers(trunk), *last], "relu", rows),
        sum(fixed_logits(network, "relu", rows) for network in networks),
    )


def test_inner_folds_keep_a_subject_whole():
    X, y, who = people()
    held_out = Labelled(X, y, who).folds(4, 4)
    assert (held_out.sum(0) == 1).all()
    assert [len(set(who[own])) for own in held_out] == [25] * 4


@pytest.mark.parametrize("n_subjects", [2, 9])
def test_many_rows_of_few_subjects(n_subjects):
    X, y = blobs(300)
    who = np.arange(300) % n_subjects
    assert auto().fit(X, y, subjects=who).certify(X, y).n_samples == -(-n_subjects // 2)


def test_a_clean_linear_rule_on_correlated_columns_goes_to_the_exact_solver(monkeypatch):
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(3000, 20))
    X, y = hidden @ rng.normal(size=(20, 20)), hidden.sum(axis=1) > 0

    def bound():
        return auto(pretrain_epochs=60).fit(X, y).certify(X, y).bound

    with_solver, others = bound(), [k for k in kinds.candidates(20, 20) if not k.ridge]
    menu = kinds.FOR_CLASSES._replace(candidates=lambda *_: others)
    monkeypatch.setattr(kinds, "FOR_CLASSES", menu)
    assert with_solver < 0.85 * bound()
