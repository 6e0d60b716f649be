import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import preprocessing as pp
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from skpacbayes import PACBayesMLPRegressor, derandomize, matches, operating_point, to_onnx

from ..helpers import FRAMES, blobs, messy, quick
from .test_export import numbered, odd_columns, sparse_blobs

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def exported(estimator, X, y):
    return derandomize(estimator.fit(X, y), X, y)[0]


def run(proto, X):
    """Feed the graph as the guide says to, without the package's help."""
    onnx.checker.check_model(proto, full_check=True)
    session, feed = onnxruntime.InferenceSession(proto.SerializeToString()), {}
    for i, given in enumerate(session.get_inputs()):
        cells = X if isinstance(X, np.ndarray) else X.iloc[:, [i]].to_numpy()
        if given.type == "tensor(string)":
            cells = np.where(pd.isna(cells), "", cells.astype(str)).astype(object)
        elif cells.dtype.kind == "M":
            cells = (cells - np.datetime64("1970")) / np.timedelta64(1, "s")
        feed[given.name] = cells.astype(float) if given.type == "tensor(double)" else cells
    return session.run(None, feed)


def assert_alike(model, proto, X, tolerance=1e-9):
    labels, probabilities = run(proto, X)
    assert labels.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=tolerance)


@pytest.fixture(scope="module")
def model():
    return exported(quick(), *messy())


def test_the_graph_reads_new_rows_with_holes_strays_and_extremes(model):
    proto, new = to_onnx(model, messy()[0][:3]), messy(60, seed=1)[0]
    new.loc[:5, "city"] = ["Rome", " oslo  ", None, "  ", "LIMA", "Zürich"]
    new.loc[:3, "income"] = [np.nan, 1e30, -1e-30, 0]
    assert [given.name for given in proto.graph.input] == list(new)
    for rows in (new, new[:1], new[2:4]):
        assert_alike(model, proto, rows)


def test_columns_are_taken_by_name_and_may_be_called_label(model):
    X = messy()[0].assign(label="unused").iloc[:, ::-1]
    assert_alike(model, to_onnx(model, X), X)


def test_the_graph_names_the_certified_model():
    X, y = blobs()
    model, certificate = quick().fit(X, y).derandomize(X, y)
    (entry,) = to_onnx(model, X).metadata_props
    assert (entry.key, entry.value) == ("model_fingerprint", certificate.model_fingerprint)


@pytest.mark.parametrize(
    ("dtype", "n_classes", "estimator"),
    [
        (np.float32, 2, quick(hidden_layer_sizes=())),
        (np.float32, 3, quick(prior="random", activation="tanh")),
        (np.int32, 3, quick(hidden_layer_sizes=(4, 4), activation="logistic")),
        (np.float64, 2, make_pipeline(pp.MinMaxScaler(), pp.RobustScaler(), quick())),
        (np.float64, 3, quick(preprocessor=make_pipeline(SelectKBest(k=3), PCA(2, whiten=True)))),
    ],
)
def test_an_array_is_one_input_of_its_dtype(dtype, n_classes, estimator):
    X, y = blobs(n_classes=n_classes)
    X = X.astype(dtype)
    model = exported(estimator, X, y)
    proto = to_onnx(model, X)
    (given,) = proto.graph.input
    assert onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type) == dtype
    assert_alike(model, proto, blobs(seed=1)[0].astype(dtype), 1e-5)


@pytest.mark.parametrize(
    ("data", "as_fed"),
    [
        (sparse_blobs, lambda X: X.toarray()),
        (numbered, lambda X: X),
        (lambda: (messy()[0].to_numpy(), messy()[1] == "yes"), lambda X: X),
        (lambda: (np.full((60, 2), "same"), np.arange(60) % 2), lambda X: X),
        (lambda: (FRAMES["polars"](messy()[0]), messy()[1]), lambda X: messy()[0]),
        (lambda: (odd_columns()[0][["day", "band", "mixed"]], odd_columns()[1]), lambda X: X),
    ],
)
def test_every_container_converts(data, as_fed):
    X, y = data()
    model = exported(quick(), X, y)
    np.testing.assert_allclose(run(to_onnx(model, X), as_fed(X))[1], model.predict_proba(X), 1e-9)


def test_a_users_own_encoding_converts():
    X, y = messy()
    steps = make_column_transformer(
        (pp.OneHotEncoder(handle_unknown="ignore"), ["city", "plan"]),
        (make_pipeline(SimpleImputer(), pp.StandardScaler()), ["age"]),
        ("passthrough", ["visits"]),
    )
    model = exported(quick(preprocessor=steps), X, y)
    assert_alike(model, to_onnx(model, X), messy(seed=1)[0].replace("Lima", "Rome"))


@pytest.mark.parametrize("label", ["no", "yes"])
def test_a_threshold_converts(model, label):
    X, y = messy()
    for scorer, rows in ((model, X), (LogisticRegression().fit(X[["income"]], y), X[["income"]])):
        rule = FixedThresholdClassifier(FrozenEstimator(scorer), threshold=0.1, pos_label=label)
        assert (rule.fit(rows, y).predict(rows) != scorer.predict(rows)).any()
        assert_alike(rule, to_onnx(rule, rows), rows)


@pytest.mark.parametrize(
    ("n_classes", "target"),
    [
        (2, {"recall": 0.9, "pos_label": 0}),
        (3, {"recall": 0.9, "pos_label": 1}),
        (2, {"error": 0.1, "abstain": -1}),
        (3, {"error": 0.2, "abstain": "review"}),
    ],
)
def test_an_operating_point_converts(n_classes, target):
    (X, y), (new, _) = (blobs(600, n_classes, seed=seed, gap=1.7) for seed in (0, 1))
    X, new = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X, new))
    clf = quick().fit(X, y)
    model, _ = operating_point(clf, X, y, **target)
    labels, expected = run(to_onnx(model, X), new)[0], model.predict(new)
    assert list(map(str, labels)) == list(map(str, expected))
    assert (expected != clf.predict(new)).sum() > 10


@pytest.mark.parametrize(
    ("build", "culprit"),
    [
        (lambda X, y: quick().fit(X, y), "a PACBayesMLPClassifier.*derandomize"),
        (lambda X, y: torch.nn.Linear(4, 2), "a Linear.*torch.onnx"),
        (lambda X, y: RandomForestClassifier(2).fit(X, y), "a RandomForestClassifier"),
        (lambda X, y: exported(quick(preprocessor=pp.Binarizer()), X, y), "Binarizer"),
        (lambda X, y: exported(quick(preprocessor=pp.FunctionTransformer(np.sin)), X, y), "sin"),
    ],
)
def test_what_cannot_be_converted_is_named(build, culprit):
    X, y = blobs()
    with pytest.raises(TypeError, match=f"cannot convert .*{culprit}"):
        to_onnx(build(X, y), X)


def test_a_graph_that_disagrees_with_the_model_is_refused():
    X, y = blobs()
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match=r"disagree on \d+ of X's rows"):
        to_onnx(exported(quick(), frame, y), frame[[1, 0, 2, 3]])


@pytest.mark.parametrize("hole", [None, np.nan, pd.NA])
def test_a_missing_value_that_is_fed_among_strings_is_missing(model, hole):
    proto, new = to_onnx(model, messy()[0]), messy(40, seed=1)[0]
    feed = {
        name: new[[name]].to_numpy(object if name in ("city", "plan") else float) for name in new
    }
    feed["plan"] = np.where(new[["plan"]].isna(), np.array([hole], object), feed["plan"])
    _, probabilities = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)
    assert new["plan"].isna().any()
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-9)


def test_a_rare_category_named_like_a_missing_value_stays_text(model):
    new = messy(40, seed=1)[0]
    new.loc[0, "plan"] = "None"
    assert_alike(model, to_onnx(model, new), new)


@pytest.mark.parametrize("codes", [[0, 1, 2, 3], [0, 1, 2, np.nan]])
@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_one_hot_codes_are_compared_as_numbers(codes, container):
    y = np.random.default_rng(0).integers(4, size=200)
    X, encoder = container(np.array(codes)[y, None]), pp.OneHotEncoder(handle_unknown="ignore")
    model = exported(quick(preprocessor=encoder), X, y % 2)
    new = container(np.array([[0], [1], [2], [3], [np.nan], [7]]))
    assert_alike(model, to_onnx(model, X.astype(float) if container is np.asarray else X), new)


def test_numbers_among_objects_are_read_as_the_model_reads_them():
    X, y = messy()
    X = X[["city", "income"]].to_numpy(object)
    model = exported(quick(), X, y)
    session = onnxruntime.InferenceSession(to_onnx(model, X).SerializeToString())
    cells = [None, pd.NA, np.nan, 1e-310, -2.5e-7, 1e20, 3, True, False, " .5 ", "+2."]
    rows = np.array([["Oslo", cell] for cell in cells], dtype=object)
    np.testing.assert_allclose(session.run(None, {"X": rows})[1], model.predict_proba(rows), 1e-9)
    for cell in ("0,9", "12abc", "0x10", "1 2"):
        row = np.array([["Oslo", cell]], dtype=object)
        with pytest.raises(ValueError, match="could not convert"):
            model.predict(row)
        with pytest.raises(Exception, match="must be a number or missing"):
            session.run(None, {"X": row})


def test_a_constant_column_is_whitened():
    X, y = blobs()
    X = np.c_[X, np.ones(len(y))]
    model = make_pipeline(PCA(whiten=True), LogisticRegression()).fit(X, y)
    assert_alike(model, to_onnx(model, X), X)


def test_wide_sparse_rows_are_checked_a_few_at_a_time():
    X = sparse.random(600, 10_000, 1e-3, "csr", random_state=np.random.default_rng(0))
    model = LogisticRegression().fit(X, np.arange(600) % 2)
    tracemalloc.start()
    to_onnx(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24e6  # the dense rows take 48 MB


@pytest.mark.parametrize("shape", [(200,), (200, 2)], ids=["numbers", "intervals"])
def test_a_regressor_converts(shape):
    X = blobs()[0]
    network = MLPRegressor(hidden_layer_sizes=4, random_state=0).partial_fit(X, np.ones(shape))
    network.intercepts_[-1] += 1e9
    model = make_pipeline(pp.StandardScaler().fit(X), network)
    new = blobs(seed=1)[0]
    (found,) = run(to_onnx(model, X), new)
    assert found.shape == shape
    np.testing.assert_allclose(found, model.predict(new), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (50, 1e9)])
def test_a_regressors_export_and_its_graph_predict_in_the_units_of_y(scale, offset):
    X = messy()[0]
    y = offset + scale * np.log(X.income.to_numpy())
    regressor = PACBayesMLPRegressor(8, pretrain_epochs=40, max_epochs=1, random_state=0)
    model, certificate = regressor.fit(X, y).derandomize(X, y)
    assert type(model[-1]) is MLPRegressor
    assert np.median(np.abs(model.predict(X) - y)) < certificate.bound < scale
    proto = to_onnx(model, X)
    np.testing.assert_allclose(run(proto, X)[0], model.predict(X), rtol=0, atol=1e-6 * scale)
    assert matches(certificate, proto, X[::-1], y[::-1])


def test_invalid_numbers_are_filled_as_numpy_fills_them():
    X, y = blobs(60)
    fill = pp.FunctionTransformer(partial(np.ma.fix_invalid, fill_value=2.0))
    model = make_pipeline(fill, pp.FunctionTransformer(np.asarray), LogisticRegression()).fit(X, y)
    X[::3, 0] = np.nan
    session = onnxruntime.InferenceSession(to_onnx(model, X).SerializeToString())
    X[1::3, 1] = np.inf
    np.testing.assert_allclose(session.run(None, {"X": X})[1], model.predict_proba(X))
