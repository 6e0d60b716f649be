import io
import os
import pickle
import subprocess
import sys
import tracemalloc
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils import estimator_html_repr

from skpacbayes import bounds, certify, matches

from ..helpers import FRAMES, blobs, errors_on_bound_rows, messy, quick


def odd_columns():
    X, y = blobs(300)
    span = pd.Series(pd.to_timedelta(X[:, 0], "D").round("s")).mask(X[:, 3] > 1)
    frame = pd.DataFrame({"span": span, "day": pd.Timestamp("2020") + span, "number": X[:, 2]})
    frame["zoned"] = frame.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    frame["date"], frame["band"] = frame.day.dt.date, pd.cut(X[:, 1], 4)
    frame["mixed"] = [1 if value > 1 else "low" for value in X[:, 1]]
    return frame, y


def polars_times():
    frame, y = odd_columns()
    columns = {
        name: frame[name].to_numpy().astype(kind)
        for name, kind in (("span", "m8[us]"), ("day", "M8[us]"))
    }
    return pl.DataFrame(columns), y


def numbered():
    X, y = messy()
    return X.set_axis(range(6), axis=1), y


def sparse_blobs():
    X, y = blobs(300)
    X[X < 0.3], X[::9, 2] = 0, np.nan
    return sparse.csr_array(X), y


@pytest.mark.parametrize(
    ("data", "params"),
    [
        (messy, {}),
        (lambda: (messy()[0].to_numpy(), messy()[1] == "yes"), {"hidden_layer_sizes": ()}),
        (lambda: (messy()[0][["city", "plan"]], messy()[1]), {}),
        (lambda: (np.full((60, 2), "same"), np.arange(60) % 2), {}),
        (lambda: (blobs()[0].tolist(), blobs()[1]), {"activation": "logistic"}),
        (sparse_blobs, {}),
        (odd_columns, {}),
        (polars_times, {}),
        (blobs, {"preprocessor": PCA(3)}),
        (
            lambda: (pd.DataFrame(blobs()[0], columns=list("abcd")), blobs()[1]),
            {"preprocessor": None},
        ),
        *[(lambda kind=kind: (FRAMES[kind](messy()[0]), messy()[1]), {}) for kind in FRAMES],
    ],
)
def test_a_learned_prior_gives_its_own_network_under_the_holdout_bound(data, params):
    X, y = data()
    clf = quick(**params).fit(X, y)
    model, certificate = clf.derandomize(X, y)
    errors, n = errors_on_bound_rows(model, clf, X, y)
    assert certificate.bound == pytest.approx(bounds.clopper_pearson(errors, n, 0.9 * 0.05))
    assert certificate.prior_holdout_bound == bounds.clopper_pearson(errors, n, 0.05)
    assert b"skpacbayes" not in pickle.dumps(model)
    assert model.predict(X).dtype.kind == y.dtype.kind


def test_the_export_reads_columns_by_name_and_leaves_its_input_alone():
    X, y = messy()
    model, _ = quick().fit(X, y).derandomize(X, y)
    nullable = X.convert_dtypes()
    np.testing.assert_array_equal(model.predict(nullable[list(X)[::-1]]), model.predict(X))
    pd.testing.assert_frame_equal(nullable, X.convert_dtypes())
    assert model.predict(X[:1].assign(city="Rome", income=pd.NA)).shape == (1,)


def test_the_export_runs_without_torch_and_without_this_package(tmp_path):
    X, y = messy()
    X = X.convert_dtypes()
    assert X.plan[X.plan.isna()].iloc[0] is pd.NA
    model, _ = quick().fit(X, y).derandomize(X, y)
    (tmp_path / "case.pickle").write_bytes(pickle.dumps((model, X, model.predict(X))))
    # An interpreter without site-packages, that sees everything installed but those two.
    site = tmp_path / "site"
    site.mkdir()
    for entry in Path(distribution("scikit-learn").locate_file("")).iterdir():
        if not any(word in entry.name for word in ("torch", "skpacbayes")):
            (site / entry.name).symlink_to(entry)
    code = (
        "import importlib.util, pickle;"
        "assert not any(map(importlib.util.find_spec, ['torch', 'skpacbayes']));"
        "model, X, expected = pickle.load(open('case.pickle', 'rb'));"
        "assert (model.predict(X) == expected).all()"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-S", "-c", code], check=True, cwd=tmp_path, env=environment)


def test_the_export_is_certified_on_what_a_mask_leaves():
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(n_rows, 2))
        return np.ma.array(values, mask=rng.random(values.shape) < 0.5), values[:, 0] > 0

    X, y = draw(600, 0)
    model, certificate = quick().fit(X, y).derandomize(X, y)
    assert certificate.bound > 0.25  # the least possible error
    assert certify(model, *draw(600, 1), holdout=True).bound > 0.25

    filled = X.filled(np.nan)
    model, _ = quick().fit(filled, y).derandomize(filled, y)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(filled))


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_export_reads_a_sparse_frame_by_name(prior):
    letters = pd.Series(list("abcd") * 50)
    X, y = pd.get_dummies(letters, sparse=True, dtype=float), letters > "b"
    model, _ = quick(prior=prior).fit(X, y).derandomize(X, y)
    assert model.score(X[list("dcba")], y) == 1
    with pytest.raises(KeyError):
        model.predict(X.rename(columns=str.upper))


@pytest.mark.parametrize(
    "values",
    [["1", "2", "3.5", "4+"], ["True", "False", "maybe", "no"], pd.interval_range(0.0, 4.0)],
)
def test_the_export_reads_a_csv_file_alike_row_by_row(values):
    codes = np.arange(200) % 4
    X, y = pd.DataFrame({"column": pd.Categorical.from_codes(codes, values)}), codes % 2
    model, _ = quick().fit(X, y).derandomize(X, y)
    with pd.read_csv(io.StringIO(X[:4].to_csv(index=False)), chunksize=1) as rows:
        assert [model.predict(row)[0] for row in rows] == [0, 1, 0, 1]


@pytest.mark.parametrize("origin", [np.datetime64("2022", "ms"), np.timedelta64(0, "ms")])
def test_an_empty_column_of_times_leaves_the_others_alone(origin):
    days = np.random.default_rng(0).integers(0, 1000, (2, 300))
    X, y = pl.DataFrame(dict(zip("ab", origin + days.astype("m8[D]"), strict=True))), days[0] > 500
    model, _ = quick().fit(X, y).derandomize(X, y)
    assert model.score(X.with_columns(b=np.nan), y) > 0.9


KINDS_OF_CATEGORY = {
    "periods": lambda k: pd.period_range("2015", periods=12, freq="M")[k],
    "bands": lambda k: pd.cut(k + 0.5, np.arange(13)),
    "bytes": lambda k: np.array([b"c%d" % i for i in k], dtype=object),
    "long integers": lambda k: pd.Categorical(2**62 + k),  # all one float
    "days": lambda k: pd.Categorical(pd.date_range("2020", periods=12)[k]),
}


def categories_and_labels(kind, codes):
    return pd.DataFrame({"c": KINDS_OF_CATEGORY[kind](codes), "x": 1.0}), codes % 2


def as_format_1(clf):
    state = clf.__getstate__()
    for name in ("kinds", "spellings", "unmatched"):
        del state["_model"]["predictor"]["encoder"][name]
    del state["_column_names"]
    old = type(clf)()
    old.__setstate__(state)
    return old


@pytest.mark.parametrize(
    ("kind", "is_old"),
    [(kind, False) for kind in KINDS_OF_CATEGORY]
    + [(kind, True) for kind in ("periods", "bands", "bytes")],
)
def test_the_export_learns_nothing_from_the_rows_that_certify_it(kind, is_old):
    codes = np.random.default_rng(0).integers(12, size=400)
    clf = quick(pretrain_epochs=40).fit(*categories_and_labels(kind, codes))
    clf = as_format_1(clf) if is_old else clf
    (model, first), (_, second) = (
        clf.derandomize(*categories_and_labels(kind, np.array(few)), holdout=True)
        for few in ([0, 1, 1], [7, 8, 9, 10])
    )
    assert first.model_fingerprint == second.model_fingerprint
    assert model.score(*categories_and_labels(kind, np.arange(12))) == 1


def test_a_model_of_format_1_is_refused_for_the_column_whose_spelling_it_lacks():
    X, y = categories_and_labels("days", np.arange(200) % 12)
    with pytest.raises(ValueError, match=r"earlier release.*'2020-01-01 00:00:00'.*column 'c'"):
        as_format_1(quick().fit(X, y)).derandomize(X, y)


@pytest.mark.parametrize("data", [messy, odd_columns, polars_times, sparse_blobs, numbered])
def test_the_export_survives_skops_and_names_its_inputs(data):
    X, y = data()
    model, certificate = quick().fit(X, y).derandomize(X, y)
    content = skops.io.dumps(model)
    loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert matches(certificate, loaded, X, y)
    names = set(loaded[:-1].get_feature_names_out())
    assert len(names) == model[-1].n_features_in_
    if data is messy:
        assert "MLPClassifier" in estimator_html_repr(loaded)
        assert {"numbers__age", "missing numbers__age", "categories__city_Oslo"} <= names


@pytest.mark.parametrize("data", [messy, sparse_blobs, numbered])
def test_the_export_ignores_the_configured_output(data):
    X, y = data()
    clf = quick().fit(X, y)
    plain, certificate = clf.derandomize(X, y)
    expected = plain.predict(X)
    for output in ("pandas", "polars"):
        with sklearn.config_context(transform_output=output):
            assert clf.derandomize(X, y)[1] == certificate
            np.testing.assert_array_equal(plain.predict(X), expected)


def test_an_arrow_table_is_exported_and_read_by_name():
    X, y = messy()
    table = pytest.importorskip("pyarrow").Table.from_pandas(X)
    model, certificate = quick().fit(table, y).derandomize(table, y)
    expected, clean = quick().fit(X, y).derandomize(X, y)
    assert certificate.bound == clean.bound
    np.testing.assert_array_equal(model.predict(table.select(list(X)[::-1])), expected.predict(X))


def test_many_categories_are_predicted_without_a_dense_matrix():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.char.add("v", rng.integers(0, 200, (4000, 5)).astype(str)))
    y = rng.integers(2, size=4000)
    model, _ = quick(pretrain_epochs=1, max_epochs=1).fit(X, y).derandomize(X, y)
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # the dense one takes 32 MB
