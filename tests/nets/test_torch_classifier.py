import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.data import DataLoader, TensorDataset

import skpacbayes
from skpacbayes import NotRigorousWarning, PACBayesTorchClassifier, bounds
from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.module.running import with_weights
from skpacbayes.model_selection import NoSplit, bound_scorer
from skpacbayes.risks import Cost

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images[:, None].astype(np.float32) / 16, DIGITS.target
X, y, X_NEW, Y_NEW = IMAGES[:400], LABELS[:400], IMAGES[400:700], LABELS[400:700]
FLAT = X.reshape(len(X), -1)


def cnn(shape=None, n_classes=10):
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(144, n_classes))


def linear(shape, n_classes):
    return nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(math.prod(shape), n_classes))


def quick(module=cnn, **params):
    defaults = {"pretrain_epochs": 5, "pretrain_learning_rate": 0.03, "max_epochs": 2}
    return PACBayesTorchClassifier(module, **{"random_state": 0, **defaults, **params})


def kept(clf):
    return clf._model.predictor


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(scope="module")
def learned():
    return quick().fit(X, y)


@pytest.fixture(scope="module")
def random():
    return quick(prior="random", max_epochs=20).fit(X, y)


@pytest.fixture(params=["learned", "random"])
def fitted(request):
    return request.getfixturevalue(request.param)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "check"),
    list(
        estimator_checks_generator(
            quick(linear, pretrain_epochs=10, pretrain_learning_rate=0.3, max_epochs=1)
        )
    ),
    # scikit-learn's own IDs hold the address of `linear`, on which parallel workers disagree.
    ids=lambda value: value.func.__name__ if callable(value) else "torch",
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_learned_prior_gets_the_binomial_limit_of_predicts_own_mistakes(learned):
    wrong = np.delete(learned.predict(X) != y, learned.prior_indices_)
    certificate = learned.certify(X, y)
    limit = stats.beta.isf(0.05 * 0.95, wrong.sum() + 1, len(wrong) - wrong.sum())
    assert certificate.rigorous
    assert certificate.bound == pytest.approx(limit)
    assert certificate.bound < 0.25
    assert any("starting weights" in text for text in certificate.assumptions)


def test_a_draws_bound_follows_from_the_returned_module_and_torchs_densities(random):
    module, certificate = random.derandomize(X, y)
    weights = nn.utils.parameters_to_vector(module.parameters()).double().detach()
    log_ratio = 0.0
    layers = kept(random).posterior.layers
    for layer, w in zip(layers, weights.split([len(one.mean) for one in layers]), strict=True):
        q, p = (
            torch.distributions.Normal(torch.tensor(mean), torch.tensor(variance).sqrt())
            for mean, variance in [
                (layer.mean, layer.variance),
                (layer.prior_mean, layer.prior_variance),
            ]
        )
        log_ratio += float((q.log_prob(w) - p.log_prob(w)).sum())
        assert layer.kl() == pytest.approx(float(torch.distributions.kl_divergence(q, p).sum()))
    # Each variance is the j-th of the grid, relative to the layer's starting weights.
    j = [2 * np.log(1000 * np.mean(one.prior_mean**2) / one.prior_variance) for one in layers]
    np.testing.assert_allclose(j, np.round(j), atol=1e-9)
    delta = 0.05 / 16 * np.prod(6 / (np.pi * np.array(j)) ** 2)
    error = np.mean(module(torch.tensor(X)).argmax(1).numpy() != y)
    expected = bounds.kl_inverse(error, (log_ratio + math.log(2 * 20 / delta)) / 400)
    assert certificate.inequality == "disintegrated"
    assert certificate.bound == pytest.approx(expected, rel=1e-5)
    assert 1 - random.score(X_NEW, Y_NEW) < certificate.bound < 0.85


def test_the_kept_weights_are_a_draw_from_the_posterior():
    predictor = kept(quick(prior="random", keep="draw").fit(X, y))
    weights = nn.utils.parameters_to_vector(predictor.module.parameters()).detach().numpy()
    layers = predictor.posterior.layers
    sd = np.sqrt(np.concatenate([layer.variance for layer in layers]))
    noise = (weights - np.concatenate(predictor.posterior.means)) / sd
    assert stats.kstest(noise, "norm").pvalue > 0.01


def test_derandomize_returns_a_plain_module_with_the_same_bound(fitted):
    module, certificate = fitted.derandomize(X, y)
    assert type(module) is nn.Sequential
    labels = module(torch.tensor(X_NEW)).argmax(1)
    np.testing.assert_array_equal(labels, fitted.predict(X_NEW))
    assert certificate.bound == fitted.certify(X, y).bound
    assert skpacbayes.matches(certificate, pickle.loads(pickle.dumps(module)), X, y)
    assert not skpacbayes.matches(certificate, module.train())
    nn.init.zeros_(module[0].weight)
    assert not skpacbayes.matches(certificate, module.eval())
    np.testing.assert_array_equal(labels, fitted.predict(X_NEW))


def test_a_fresh_sample_certifies_the_same_network(learned):
    module, certificate = learned.derandomize(X_NEW, Y_NEW, holdout=True)
    assert certificate.empirical_risk == pytest.approx(1 - learned.score(X_NEW, Y_NEW))
    assert skpacbayes.matches(certificate, module)
    with pytest.raises(ValueError, match="fresh sample"):
        learned.derandomize(X, y, holdout=True)


def test_a_module_from_the_same_rows_is_no_start(learned):
    again = quick(learned.derandomize(X, y)[0], random_state=1).fit(X, y)
    with pytest.warns(NotRigorousWarning):
        assert not again.certify(X, y).rigorous


def test_a_rows_output_has_the_same_bits_in_any_batch_or_container(fitted):
    whole = fitted.predict_proba(X)
    np.testing.assert_array_equal(fitted.predict_proba(X[7:8]), whole[7:8])
    np.testing.assert_array_equal(fitted.predict_proba(X[::-1])[::-1], whole)
    for form in (FLAT, sparse.csr_matrix(FLAT), torch.tensor(X), list(X)):
        np.testing.assert_array_equal(fitted.predict_proba(form), whole)
    with pytest.raises(ValueError, match=r"\(8, 8, 1\)"):
        fitted.predict(X.transpose(0, 2, 3, 1))


def test_a_pickle_keeps_the_model_and_its_fingerprint(fitted):
    certificate, loaded = fitted.certify(X, y), pickle.loads(pickle.dumps(fitted))
    assert loaded.certify(X[::-1], y[::-1]) == certificate
    assert skpacbayes.matches(certificate, loaded)


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_prior_and_the_buffers_owe_nothing_to_the_bound_rows(prior):
    params = {"prior": prior, "keep": "draw"}
    first = quick(**params).fit(X, y)
    other_X, other_y = IMAGES[-400:].copy(), LABELS[-400:].copy()
    other_X[first.prior_indices_] = X[first.prior_indices_]
    other_y[first.prior_indices_] = y[first.prior_indices_]
    a, b = kept(first), kept(quick(**params).fit(other_X, other_y))
    assert digest(a.posterior.prior_means) == digest(b.posterior.prior_means)
    assert digest(list(a.module.buffers())) == digest(list(b.module.buffers()))
    assert digest(a.posterior.means) != digest(b.posterior.means)
    assert bool(a.module[1].running_mean.any()) == (prior == "learned")
    if prior == "learned":  # whose variance is free of charge
        assert digest([one.prior_variance for one in a.posterior.layers]) == digest(
            [one.prior_variance for one in b.posterior.layers]
        )


def test_augment_sees_the_prior_rows_only():
    seen = set()

    def augment(x):
        seen.update(row.numpy().tobytes() for row in x)
        return x + 0.1 * torch.randn_like(x)

    clf = quick(augment=augment).fit(X, y)
    quick(augment=augment, pretrain_learning_rate="auto", pretrain_epochs=1).fit(X, y)
    assert seen == {row.tobytes() for row in X[clf.prior_indices_]}
    assert digest(clf) != digest(quick().fit(X, y))
    assert digest(clf) == digest(quick(augment=augment).fit(X, y))


def test_fit_changes_neither_the_module_nor_the_global_generator():
    module = cnn()
    module[0].requires_grad_(False)
    before, state = copy.deepcopy(module), torch.get_rng_state()
    with torch.inference_mode():
        clf = quick(module, keep="draw").fit(X, y)
    assert digest(module) == digest(before)
    assert module.training
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(kept(clf).module[0].weight, module[0].weight)
    assert len(kept(clf).posterior.layers) == 2


def test_a_trained_module_is_kept_as_it_is_under_a_random_prior(learned):
    module = learned.derandomize(X, y)[0]
    certificate = quick(module, prior="random").fit(X_NEW, Y_NEW).certify(X_NEW, Y_NEW)
    assert certificate.empirical_risk == pytest.approx(1 - learned.score(X_NEW, Y_NEW))
    assert certificate.ledger["inequality: clopper_pearson"] == pytest.approx(0.025)


def test_the_prior_alone_has_all_of_delta(learned):
    clf = quick(keep="prior").fit(X, y)
    np.testing.assert_array_equal(clf.predict_proba(X_NEW), learned.predict_proba(X_NEW))
    assert dict(clf.certify(X, y).ledger) == {"inequality: clopper_pearson": 0.05}


def test_an_operating_point_on_images():
    clf = quick().fit(X, y % 2)
    model, joint = skpacbayes.operating_point(clf, X, y % 2, recall=0.8, pos_label=1)
    assert joint.rigorous
    assert np.mean(model.predict(X_NEW)[Y_NEW % 2 == 1] == 1) > 0.7


def test_risks_and_subjects():
    subjects = np.arange(400) // 4
    clf = quick().fit(X, y, subjects=subjects)
    assert set(np.bincount(subjects[clf.prior_indices_])) == {0, 4}
    assert clf.certify(X, y).n_samples == 50
    module, joint = clf.derandomize(X, y, risk=["class_error", Cost(1 - np.eye(10))])
    assert len(joint) == 11
    assert skpacbayes.matches(joint, module)


def test_a_pipeline_in_a_search_pays_and_exports_its_steps():
    pipeline = make_pipeline(Normalizer(), quick(linear))
    grid = {"pacbayestorchclassifier__batch_size": [32, 64]}
    search = GridSearchCV(pipeline, grid, scoring=bound_scorer, cv=NoSplit()).fit(FLAT, y)
    fixed, certificate = skpacbayes.derandomize(search, FLAT, y)
    assert certificate.rigorous
    assert certificate.ledger["search: the other 1 of 2 candidates"] == pytest.approx(0.025)
    np.testing.assert_array_equal(fixed.predict(FLAT), search.predict(FLAT))
    assert skpacbayes.matches(certificate, fixed)


def test_a_scaler_must_be_the_preprocessor():
    leaky = make_pipeline(StandardScaler(), quick(linear)).fit(FLAT, y)
    with pytest.warns(NotRigorousWarning, match="preprocessor="):
        skpacbayes.certify(leaky, FLAT, y)
    assert quick(preprocessor=StandardScaler(), keep="prior").fit(X, y).certify(X, y).rigorous
    for step, n_aside in [(StandardScaler(), 60), (Normalizer(), 0)]:
        clf = quick(prior="random", preprocessor=step, keep="draw").fit(X, y)
        assert clf.certify(X, y).n_samples == 400 - len(clf.prior_indices_) == 400 - n_aside


@pytest.mark.parametrize(
    "container",
    [TensorDataset, lambda rows: DataLoader(TensorDataset(rows)), lambda rows: {"images": rows}],
)
def test_rows_that_are_not_one_array_are_named(container):
    rows = container(torch.tensor(X))
    with pytest.raises(TypeError, match=f"X is a {type(rows).__name__}"):
        quick().fit(rows, y)


def test_a_tensor_that_requires_a_gradient_is_read_as_its_values(learned):
    rows, fresh = (torch.tensor(one, requires_grad=True) * 1 for one in (X, X_NEW))
    assert learned.derandomize(rows, y)[1] == learned.derandomize(X, y)[1]
    assert learned.certify(fresh, Y_NEW, holdout=True) == learned.certify(
        X_NEW, Y_NEW, holdout=True
    )


def test_one_logit_on_a_raw_table(capsys):
    table = pd.DataFrame({"kind": np.where(y < 5, "a", "b"), "size": FLAT[:, 20]})
    labels = np.where(y < 5, "low", "high")
    clf = quick(nn.LazyLinear(1), preprocessor="learned", pretrain_epochs=20, verbose=True)
    fixed, certificate = clf.fit(table, labels).derandomize(table, labels)
    assert certificate.empirical_risk == 0
    np.testing.assert_array_equal(fixed.predict(table), labels)
    with pytest.warns(NotRigorousWarning):
        assert any("is an export" in text for text in fixed.certify(table, labels).violations)
    bars = capsys.readouterr().err
    assert all(stage in bars for stage in ("prior", "posterior", "certify"))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total += x.detach().sum()
        return x


class Closure(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.score = lambda x: self.layer(x)

    def forward(self, x):
        return self.score(x)


class TwoHeads(nn.Module):
    def forward(self, x):
        return (x, x) if self.training else x


class Unused(Apply):
    def forward(self, x):
        return x


def around(layer):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10), layer)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"module": cnn(n_classes=9)}, "must give 10 outputs"),
        ({"module": cnn(n_classes=11)}, "must give 10 outputs"),
        ({"module": around(Apply(lambda z: z.mean(0)))}, "must give 10 outputs"),
        ({"module": around(Apply(lambda z: (z,)))}, "returned a tuple"),
        ({"module": nn.Linear(64, 10)}, r"batch of shape \(3, 1, 8, 8\)"),
        ({"module": nn.Linear}, "instance"),
        ({"module": around(Apply(lambda a, b: a))}, "forward gets one tensor"),
        ({"module": nn.Sequential(nn.Embedding(9, 1), linear((64,), 10))}, r"x\.long\(\)"),
        ({"module": around(TwoHeads())}, "in training mode it returned a tuple"),
        ({"module": around(Unused(nn.LazyLinear(10)))}, "lazy layer"),
        ({"module": around(Unused(nn.Linear(1, 1, dtype=torch.cfloat)))}, "complex"),
        ({"module": cnn().requires_grad_(False)}, "no parameters"),
        ({"module": around(nn.BatchNorm1d(10, track_running_stats=False))}, "other rows"),
        ({"module": around(Apply(lambda z: z.cumsum(0)))}, "other rows"),
        ({"module": around(Apply(nn.functional.dropout))}, "chance"),
        ({"module": around(Counting())}, "changes its own buffers"),
        ({"module": around(Closure(nn.Linear(10, 10).requires_grad_(False)))}, "not its own"),
        ({"module": around(Closure(nn.BatchNorm1d(10, affine=False).eval()))}, "not its own"),
        ({"augment": lambda x: x[1:]}, "one row for each"),
        ({"learning_rate": 1e30}, "diverged.* learning_rate"),
        ({"augment": abs, "prior": "random"}, "prior='learned'"),
        ({"pretrain_learning_rate": 1e30}, r"diverged.* pretrain_learning_rate below 1e\+30"),
    ],
)
def test_a_bad_module_is_named_and_leaves_no_model(params, message):
    clf = quick(**params)
    with pytest.raises((TypeError, ValueError), match=message):
        clf.fit(X, y)
    assert not clf.__sklearn_is_fitted__()


class Recurrent(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.lstm = change(nn.LSTM(5, 10, batch_first=True), "weight_hh_l0")

    def forward(self, x):
        return self.lstm(x.view(-1, 2, 5))[0][:, -1]


HARD_TO_COPY = {
    "lazy": nn.LazyBatchNorm1d,
    "old weight norm": lambda: nn.utils.weight_norm(nn.Linear(10, 10)),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(10, 10)),
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(10, 10)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(10, 10)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(10, 10), "weight", 0.3),
    "orthogonal LSTM": lambda: Recurrent(parametrizations.orthogonal),
    "weight-normed LSTM": lambda: Recurrent(parametrizations.weight_norm),
    "transformer": lambda: nn.Sequential(
        nn.Unflatten(1, (5, 2)), nn.TransformerEncoderLayer(2, 1, 4, batch_first=True), nn.Flatten()
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("layer", HARD_TO_COPY)
def test_what_fit_accepts_survives_clone_deepcopy_and_pickle(layer):
    clf = quick(around(HARD_TO_COPY[layer]()), pretrain_epochs=1, max_epochs=1, keep="draw")
    module, certificate = clf.fit(X, y).derandomize(X, y)
    wrong = module(torch.tensor(X)).argmax(1).numpy() != y
    assert certificate.empirical_risk == pytest.approx(np.delete(wrong, clf.prior_indices_).mean())
    loaded, expected = pickle.loads(pickle.dumps(clf)), clf.predict_proba(X_NEW)
    for twin in (loaded, copy.deepcopy(clf), clone(loaded).fit(X, y)):
        np.testing.assert_array_equal(twin.predict_proba(X_NEW), expected)
        assert digest(twin) == digest(clf)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_fresh_sample_gives_a_weight_normed_module_an_operating_point():
    clf = quick(nn.utils.weight_norm(nn.Linear(64, 2)), keep="prior").fit(FLAT, y % 2)
    fresh = X_NEW.reshape(-1, 64), Y_NEW % 2
    _, joint = skpacbayes.operating_point(clf, *fresh, recall=0.8, pos_label=1, holdout=True)
    assert joint.rigorous


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_fit_says_that_torchscript_cannot_be_pickled():
    with pytest.warns(UserWarning, match="cannot be pickled"):
        clf = quick(torch.jit.script(nn.Linear(64, 10)), keep="prior").fit(FLAT, y)
    assert clf.certify(FLAT, y).bound < 0.5
    with pytest.raises((RuntimeError, pickle.PickleError)):
        pickle.dumps(clf)


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_probabilities_are_no_logits(prior):
    with pytest.raises(ValueError, match=r"must be logits.*second class"):
        quick(nn.Sequential(nn.Linear(64, 1), nn.Sigmoid()), prior=prior).fit(FLAT, y % 2)
    with pytest.warns(UserWarning, match="must be logits"):
        quick(around(nn.Softmax(1)), prior=prior, keep="prior").fit(X, y)


@pytest.mark.parametrize("bias", [0.0, 0.5])
def test_logits_that_start_between_0_and_1_are_logits(bias):
    module = nn.Linear(64, 1)
    nn.init.zeros_(module.weight)
    nn.init.constant_(module.bias, bias)
    assert quick(module, keep="prior").fit(FLAT, y % 2).score(FLAT, y % 2) > 0.8


class Packed(nn.Module):
    """Fails on a row that is all padding."""

    def __init__(self, shape, n_classes):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(9, 4), nn.GRU(4, 6), nn.LazyLinear(n_classes)

    def forward(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(
            self.embed(x.long()), (x > 0).sum(1), batch_first=True, enforce_sorted=False
        )
        return self.head(self.gru(packed)[1][0])


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_packed_sequences(prior):
    rng = np.random.default_rng(0)
    tokens = rng.integers(1, 9, (200, 3)) * (np.arange(3) < rng.integers(1, 4, (200, 1)))
    labels, learns = tokens[:, 0] > 4, prior == "learned"
    clf = quick(lambda *sizes: Packed(*sizes), prior=prior, pretrain_epochs=15, keep="prior")
    certificate = clf.fit(tokens, labels).certify(tokens, labels)
    assert certificate.rigorous
    assert (certificate.bound < 0.35) == learns


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_torchs_default_dtype_and_device_change_nothing(prior):
    clf = quick(
        around(nn.Identity()), prior=prior, pretrain_epochs=1, pretrain_learning_rate="auto"
    )
    expected = digest(clf.fit(X, y))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            assert digest(clf.fit(X, y)) == expected
    finally:
        torch.set_default_dtype(torch.float32)


class Centred(nn.modules.lazy.LazyModuleMixin, nn.Module):
    """Takes its centre from the first batch that it sees."""

    def __init__(self):
        super().__init__()
        self.register_buffer("centre", nn.UninitializedBuffer())

    def initialize_parameters(self, x):
        if self.has_uninitialized_params():
            self.centre.materialize(x.shape[1:])
            self.centre.copy_(x.mean(0))

    def forward(self, x):
        return x - self.centre


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_priors_own_network_and_its_rate_owe_nothing_to_the_bound_rows(prior):
    clf = quick(nn.Sequential(Centred(), cnn()), prior=prior, keep="draw")
    clf.set_params(pretrain_learning_rate="auto", pretrain_epochs=2)
    other_X, other_y, networks = IMAGES[-400:].copy(), LABELS[-400:].copy(), []
    for rows in ((X, y), (other_X, other_y)):
        clf.fit(*rows).certify(*rows)
        networks.append(with_weights(kept(clf).module, clf._model.prior_weights()))
        other_X[clf.prior_indices_] = X[clf.prior_indices_]
        other_y[clf.prior_indices_] = y[clf.prior_indices_]
    assert digest(networks[0]) == digest(networks[1])


class RunningMaximum(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("largest", torch.ones(()))

    def forward(self, x):
        self.largest = torch.maximum(self.largest, x.max())
        return x / self.largest


def test_a_buffer_that_one_bound_row_moves_is_refused():
    rows = FLAT.copy()
    rows[1, 0] = 2
    with pytest.raises(ValueError, match="changes its own buffers"):
        quick(nn.Sequential(RunningMaximum(), nn.Linear(64, 10)), prior="random").fit(rows, y)


class Fragile(nn.Linear):
    """Has large steps for small ones, as a wide pretrained network has."""

    def forward(self, x):
        return nn.functional.linear(x, torch.sin(3000 * self.weight))


def test_auto_lowers_the_rate_for_a_module_that_the_usual_one_ruins():
    module = Fragile(64, 10)
    nn.init.zeros_(module.weight)
    auto, usual = (
        quick(module, keep="prior", pretrain_learning_rate=rate).fit(FLAT, y).certify(FLAT, y).bound
        for rate in ("auto", 0.003)
    )
    assert auto < 0.3 < 0.5 < usual


@pytest.mark.parametrize("labels", [y, np.random.default_rng(0).permutation(y)], ids=["y", "noise"])
def test_auto_trains_a_new_network_exactly_as_the_usual_rate_does(labels):
    auto = PACBayesTorchClassifier(cnn, keep="prior", pretrain_epochs=3, random_state=0)
    usual = clone(auto).set_params(pretrain_learning_rate=0.003)
    assert digest(auto.fit(X, labels)) == digest(usual.fit(X, labels))


def test_mixing_that_only_training_reveals_is_refused():
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 10), Apply(lambda z: z - z.mean(0)))
    nn.init.zeros_(module[1].weight)
    nn.init.zeros_(module[1].bias)
    with pytest.raises(ValueError, match="other rows"):
        quick(module, prior="random").fit(X, y)
