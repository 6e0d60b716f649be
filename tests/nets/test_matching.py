"""`matches` knows a model of another library, a module and an ONNX graph."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import TensorDataset

from skpacbayes import PACBayesTorchClassifier, certify, matches, to_onnx
from skpacbayes._data.fingerprints import digest, predictions_fingerprint, same_predictions

from ..helpers import blobs, messy, quick

X, Y = blobs(seed=1, gap=12)


def test_a_foreign_model_is_known_by_its_outputs_on_the_rows():
    model = LogisticRegression().fit(*blobs(gap=12))
    certificate = certify(model, X, Y, holdout=True)
    model.set_params(verbose=1)
    assert not matches(certificate, model)
    assert matches(certificate, model, X[::-1].tolist(), Y[::-1])
    refitted = LogisticRegression().fit(X, Y)
    assert (refitted.predict(X) == model.predict(X)).all()
    assert not matches(certificate, refitted, X, Y)
    assert not matches(certificate, LogisticRegression().fit(X[:, :2], Y), X, Y)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e200, 0), (1, 1e9)])
def test_numbers_survive_rounding_and_order_but_not_a_change_in_one_row(scale, offset):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 2))[rng.integers(2000, size=5000)]
    noise, one_row = 1e-6 * rng.normal(size=5000), 0.1 * (rows[:, 0] == rows[0, 0])
    recorded, rounded, changed = (
        predictions_fingerprint(rows[::step], (offset + scale * (rows[:, 0] + error))[::step])
        for step, error in ((1, 0), (-1, noise), (1, one_row))
    )
    assert same_predictions(recorded, rounded)
    assert not same_predictions(recorded, changed)


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.layer, self.scale = nn.Linear(4, 2), torch.tensor(scale)

    def forward(self, a, b=0):
        return self.scale * self.layer((a + b).float())


def test_modules_that_differ_in_a_plain_tensor_do_not_match():
    clf = PACBayesTorchClassifier(Scaled(1.0), pretrain_epochs=1, keep="prior", random_state=0)
    module, certificate = clf.fit(X, Y).derandomize(X, Y)
    other = copy.deepcopy(module)
    assert matches(certificate, other)
    other.scale = -other.scale
    assert not matches(certificate, other)
    earlier = replace(certificate, model_fingerprint=digest(module, as_in_format=2))
    assert not matches(earlier, module)
    assert matches(replace(earlier, definition=None, arithmetic=None), module)  # as in format 2


class Net(ClassifierMixin, BaseEstimator):
    """Like skorch, it takes dicts and Datasets, and stores its module as the bytes of a pickle."""

    classes_ = np.arange(2)

    def __init__(self, module):
        self.module = module

    @torch.no_grad()
    def predict(self, X):
        if not isinstance(X, dict):
            X = {"a": np.array([X[row][0].numpy() for row in range(len(X))])}
        return self.module(**{name: torch.tensor(X[name]) for name in X}).argmax(1).numpy()

    def __getstate__(self):
        return {"module": pickle.dumps(self.module)}

    def __setstate__(self, state):
        self.module = pickle.loads(state["module"])


@pytest.mark.parametrize(
    "contain",
    [lambda X: {"a": X, "b": 0 * X}, lambda X: TensorDataset(torch.tensor(X), torch.ones(len(X)))],
    ids=["dict", "Dataset"],
)
def test_a_holdout_may_be_a_dict_or_a_dataset_and_the_stored_net_matches(contain):
    net = Net(Scaled(1.0))
    certificate = certify(net, contain(X), Y, holdout=True)
    assert certificate.rigorous
    assert certificate.empirical_risk == pytest.approx(np.mean(net.predict({"a": X}) != Y))
    loaded = pickle.loads(pickle.dumps(net))
    assert matches(certificate, loaded)
    assert matches(certificate, loaded, contain(X[::-1].copy()), Y[::-1])
    assert not matches(certificate, X=contain(X + 1), y=Y)
    assert not matches(certificate, Net(Scaled(1.0)))


class Trees:
    """Like CatBoost, it writes its bytes in another order once it was loaded."""

    def __init__(self, content):
        self.content = content

    def predict(self, X):
        return np.zeros(len(X))

    def __setstate__(self, state):
        self.content = bytes(sorted(state["content"]))


def test_bytes_that_loading_rearranges_keep_their_digest():
    model = Trees(b"cab")
    assert digest(model) == digest(pickle.loads(pickle.dumps(model))) != digest(Trees(b"cat"))


def test_an_onnx_graph_matches_in_any_form_until_it_is_edited(tmp_path):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    rows, y = messy()
    model, certificate = quick().fit(rows, y).derandomize(rows, y)
    proto, file = to_onnx(model, rows), tmp_path / "model.onnx"
    onnx.save(proto, file)
    for graph in (proto, file, file.read_bytes(), onnxruntime.InferenceSession(file)):
        assert matches(certificate, graph)
        assert matches(certificate, graph, rows[::-1], y[::-1])
    assert not matches(quick(random_state=1).fit(rows, y).derandomize(rows, y)[1], proto)
    (labels,) = (one for one in proto.graph.initializer if one.string_data == [b"no", b"yes"])
    labels.string_data.reverse()
    assert not matches(certificate, proto, rows, y)


def test_a_fingerprint_does_not_tell_an_outlying_prediction():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    rich, richer = (np.r_[outlier, rows[1:, 0]] for outlier in (5e3, 9e7))
    assert predictions_fingerprint(rows, rich) == predictions_fingerprint(rows, richer)
    earlier = predictions_fingerprint(rows, rich, like="")
    assert same_predictions(earlier, predictions_fingerprint(rows, rich, like=earlier))
    assert not same_predictions(earlier, predictions_fingerprint(rows, richer, like=earlier))
