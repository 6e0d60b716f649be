import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

from skpacbayes import to_onnx
from skpacbayes._data.table import Table
from skpacbayes._nets.fitted.encoding import DenseEncoder
from skpacbayes._nets.fitted.reading import read_table

from ..helpers import blobs, messy, people, quick

X_WHOLE, Y = blobs(120)


X_WHOLE = (X_WHOLE * 100).round()


DAYS = pd.date_range("2020", periods=4, unit="ns")


BANDS = pd.interval_range(0, 80, 4)


CATEGORIES = {
    "bands": BANDS,
    "long integers": 2**60 + 1 + 4096 * np.arange(4),
    "integers": [1, 2, 3, 4],
    "float32": np.float32([0.1, 0.2, 0.3, 0.4]),
    "days": DAYS,
    "zoned days": DAYS.tz_localize("Asia/Tokyo"),
    "bands of days": pd.interval_range(DAYS[0], periods=4),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
}


def test_dates_and_integer_categories():
    X, y = blobs(300)
    frame = pd.DataFrame(
        {"day": pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(X[:, 0], "D").round("s")}
    )
    frame["code"] = pd.Categorical(np.where(X[:, 1] > 1.5, 20, 10 + 20 * (X[:, 2] > 0)))
    frame.loc[::17, "day"] = pd.NaT
    clf = quick().fit(frame, y)
    assert sorted(clf._model.predictor.encoder.categories[0]) == [10, 20, 30]
    np.testing.assert_array_equal(clf.predict(frame.astype({"code": int})), clf.predict(frame))
    assert clf.score(frame, y) > 0.9
    np.testing.assert_array_equal(clf.predict(frame.astype({"code": str})), clf.predict(frame))
    with pytest.raises(ValueError, match="'code' holds strings, such as ten"):
        clf.predict(frame.assign(code="ten"))


def test_constant_and_empty_columns_become_zero():
    X = np.column_stack([X_WHOLE, np.full(120, 7.0), np.full(120, np.nan)])
    clf = quick().fit(X, Y)
    np.testing.assert_array_equal(
        clf.predict_proba(X), clf.predict_proba(np.column_stack([X_WHOLE, X_WHOLE[:, :2]]))
    )


def test_values_near_1e12_lose_nothing():
    X = X_WHOLE + 1e12
    assert (
        quick().fit(X, Y).certify(X, Y).bound == quick().fit(X_WHOLE, Y).certify(X_WHOLE, Y).bound
    )
    X = X_WHOLE * 1e10
    assert quick(prior="random", max_epochs=30).fit(X, Y).score(X, Y) > 0.85


def test_unseen_categories_are_all_alike():
    X, y = messy()
    clf = quick().fit(X, y)
    first, second = (clf.predict_proba(X.assign(city=name)) for name in ("Rome", "Baku"))
    np.testing.assert_array_equal(first, second)


def test_an_id_column_warns_and_takes_no_memory():
    X, y = messy(6000)
    tracemalloc.start()
    with pytest.warns(UserWarning, match="'id' looks like an ID"):
        clf = quick(pretrain_epochs=2).fit(X.assign(id=[f"row-{i}" for i in range(6000)]), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # one-hot would take 90 MB
    assert clf.score(X.assign(id="new"), y) > 0.9


def test_thousands_of_categories_are_encoded_sparsely():
    codes = np.arange(800)[:, None] * np.array([1, 3, 7, 9, 11, 13, 17, 19, 21, 23, 27]) % 200
    table = Table(np.char.add("v", codes.astype(str)))
    rows = DenseEncoder.fit(table).transform(table)
    assert (rows.shape, rows.nnz) == ((800, 2200), 8800)
    np.testing.assert_array_equal((rows @ rows[0].T).toarray().ravel(), (codes == codes[0]).sum(1))


def test_numbers_read_as_strings_warn():
    X, y = messy()
    with pytest.warns(UserWarning, match="'age' holds numbers written as strings"):
        quick().fit(X.assign(age=[f"{v:.3f}".replace("nan", "?") for v in X.age]), y)


def test_changed_columns_are_refused():
    X, y = messy()
    clf = quick().fit(X, y)
    for changed, message in [
        (X.drop(columns="age"), "age"),
        (X[list(X)[::-1]], "same order"),
        (X.rename(columns={"age": "years"}), "years"),
        (X.assign(age="old"), "'age' holds the string 'old'"),
        (X.assign(city=3), "'city' holds numbers"),
    ]:
        for call in (clf.predict, lambda X: clf.certify(X, y)):
            with pytest.raises(ValueError, match=message):
                call(changed)


@pytest.mark.parametrize("holes_in_fit", [False, True])
@pytest.mark.parametrize("kind", [*CATEGORIES, "bands, not categorical"])
def test_a_missing_value_does_not_change_how_other_rows_are_read(kind, holes_in_fit):
    def frame(codes):
        if kind in CATEGORIES:
            return pd.DataFrame({"column": pd.Categorical.from_codes(codes, CATEGORIES[kind])})
        return pd.DataFrame({"column": BANDS.array.take(codes, allow_fill=True)})

    codes = np.arange(200) % (4 + holes_in_fit) - holes_in_fit
    X, y = frame(codes), codes % 2
    clf = quick().fit(X, y)
    for model in (clf, clf.derandomize(X, y)[0]):
        assert model.predict(frame([0, 1, 2, 3])).tolist() == [0, 1, 0, 1]
        assert model.predict(frame([0, 1, 2, 3, -1]))[:4].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("edges", [[0, 2, 4], [0.0, 2.0, np.inf], [-1e20, 2.5, 1e20]])
def test_bands_are_known_again_as_text(edges):
    y = np.arange(100) % 2
    X = pd.DataFrame({"band": pd.cut(1 + 2 * y, edges)})
    assert quick().fit(X, y).score(X.astype(str), y) == 1


def test_auto_preprocessing_ignores_increasing_affine_maps():
    X, y = blobs()
    X[::7, 1], X[:, 2] = np.nan, X[:, 2] > 0
    moved = X * [3.7, 1e-6, 1e5, 1] + [-40, 1e-3, 0.1, 1e4]
    first, second = (encoded(rows, y) for rows in (X, moved))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_auto_preprocessing_of_sparse_rows_ignores_rescaling():
    X, y = blobs()
    X[X < 0] = 0
    forms = sparse.csr_array(X), sparse.csr_array(X * [3.7, 1e-6, 1e5, 1])
    first, second = (encoded(rows, y) for rows in forms)
    np.testing.assert_allclose(first.toarray(), second.toarray(), atol=1e-6)


def encoded(X, y):
    clf = quick().fit(X, y)
    return clf._model.predictor.encoder.transform(read_table(clf, X))


def with_addresses():
    X, y, who = people()
    return pd.DataFrame({"x": X[:, 0], "mail": [f"p{one}@example.org" for one in who]}), y, who


def test_a_column_that_names_the_subjects_is_neither_used_nor_stored():
    X, y, who = with_addresses()
    clf = quick().fit(X, y, subjects=who)
    export, _ = clf.derandomize(X, y)
    assert clf.n_features_in_ == 2
    np.testing.assert_array_equal(clf.predict_proba(X.assign(mail="?")), clf.predict_proba(X))
    assert b"example.org" not in pickle.dumps((clf, export))
    pytest.importorskip("onnxruntime")
    assert b"example.org" not in to_onnx(export, X).SerializeToString()


def test_the_bound_rows_do_not_decide_whether_that_column_is_used():
    X, y, who = with_addresses()
    clf = quick().fit(X, y, subjects=who)
    other = X.assign(mail=X["mail"].where(X.index.isin(clf.prior_indices_), "shared"))
    with warnings.catch_warnings(action="ignore"):
        again = quick().fit(other, y, subjects=who)
    for own, expected in zip(again.pretrained_weights_, clf.pretrained_weights_, strict=True):
        np.testing.assert_array_equal(own, expected)


def test_a_preprocessor_that_gets_the_subjects_ids_is_warned_of():
    X, y, who = with_addresses()
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["mail"]))
    with pytest.warns(UserWarning, match="'mail' names the subjects"):
        quick(preprocessor=steps).fit(X, y, subjects=who)


@pytest.mark.parametrize(("column", "hole"), [("income", np.nan), ("city", None), ("city", " ")])
def test_a_column_that_arrives_empty_is_named(column, hole):
    X, y = messy()
    clf, empty = quick().fit(X, y), X.assign(**{column: hole})
    with pytest.warns(UserWarning, match=f"'{column}' is missing in all 300 rows"):
        clf.predict(empty)
    for usual in (empty[:10], pd.concat([empty, X[:1]]), X.assign(age=np.nan, plan=None)):
        assert len(clf.predict(usual)) == len(usual)


def test_a_space_within_a_category_may_be_a_no_break_one():
    X, y = messy()
    plain, pasted = (X.replace("Oslo", f"São{space}Paulo") for space in " \xa0")
    for fitted_on in (plain, pasted):
        clf = quick().fit(fitted_on, y)
        np.testing.assert_array_equal(clf.predict_proba(pasted), clf.predict_proba(plain))
