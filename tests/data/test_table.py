import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skpacbayes import matches

from ..helpers import FRAMES, blobs, messy, quick

X_WHOLE, Y = blobs(120)


X_WHOLE = (X_WHOLE * 100).round()


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "float32": lambda X, _: X.astype(np.float32),
    "int16": lambda X, _: X.astype(np.int16),
    "big-endian": lambda X, _: X.astype(">f8"),
    "object": lambda X, _: X.astype(object),
    "list": lambda X, _: X.tolist(),
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": lambda X, _: np.asfortranarray(X),
    "pandas": lambda X, _: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
    "nullable": lambda X, _: pd.DataFrame(X).astype("Int64"),
}


def with_value(array, value):
    array = array.astype(object if value is None or isinstance(value, str) else float)
    array.flat[5] = value
    return array


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_clean_result(container, prior, tmp_path):
    clean = quick(prior=prior).fit(X_WHOLE, Y)
    X = CONTAINERS[container](X_WHOLE, tmp_path)
    clf = quick(prior=prior).fit(X, Y)
    assert clf.certify(X, Y) == clean.certify(X_WHOLE, Y) == clean.certify(X, Y)
    np.testing.assert_array_equal(clf.predict_proba(X), clean.predict_proba(X_WHOLE))
    np.testing.assert_array_equal(np.asarray(X, dtype=float), X_WHOLE)


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_one_reversed_row(prior):
    X = X_WHOLE.astype(np.float32)
    clf = quick(prior=prior).fit(X, Y)
    np.testing.assert_allclose(clf.predict_proba(X[:1][::-1]), clf.predict_proba(X)[:1])


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_array]
)
def test_sparse_and_dense_rows_are_the_same_rows(prior, form):
    X, y = blobs(400)
    X[X < 0.5] = 0
    for fitted_on in (X, form(X)):
        clf = quick(prior=prior, max_epochs=20).fit(fitted_on, y)
        np.testing.assert_allclose(clf.predict_proba(form(X)), clf.predict_proba(X))
        certificate = clf.certify(form(X), y)
        assert certificate.bound == pytest.approx(clf.certify(X, y).bound)
        assert certificate.bound < 0.3
        assert matches(certificate, clf, X, y)


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_a_sparse_matrix_is_never_made_dense(prior, monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("made dense")

    X = sparse.random(600, 5000, density=0.002, format="csr", random_state=0)
    y = np.arange(600) % 2
    for owner, name in ((sparse.csr_matrix, "toarray"), (sparse.csc_matrix, "toarray")):
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr("torch.Tensor.to_dense", refuse)
    clf = quick(prior=prior, pretrain_epochs=2).fit(X, y)
    assert clf.certify(X, y).bound >= 0.5
    assert clf.predict(X).shape == (600,)


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_clean_result(kind):
    X, y = messy()
    clean, clf = quick().fit(X, y), quick().fit(FRAMES[kind](X), y)
    assert clf.certify(FRAMES[kind](X), y) == clean.certify(X, y) == clf.certify(X, y)
    assert clf.feature_names_in_.tolist() == list(X)
    assert clf.score(FRAMES[kind](X), y) > 0.9


def test_lists_may_mix_numbers_and_strings():
    X, y = messy()
    rows = X.to_numpy().tolist()
    assert quick().fit(rows, y).certify(rows, y).bound == quick().fit(X, y).certify(X, y).bound


@pytest.mark.parametrize(
    ("X", "y", "params", "message"),
    [
        (with_value(X_WHOLE, np.inf), Y, {}, "infinity in column 1"),
        (sparse.csr_array(with_value(X_WHOLE, -np.inf)), Y, {}, "infinity in column 1"),
        (pd.DataFrame(with_value(X_WHOLE, np.inf), columns=list("abcd")), Y, {}, "infinity.*'b'"),
        (with_value(X_WHOLE, 1e300), Y, {"preprocessor": None}, "too large"),
        (with_value(X_WHOLE, np.nan), Y, {"preprocessor": None}, "NaN.*preprocessor='learned'"),
        (with_value(X_WHOLE, "n/a"), Y, {"preprocessor": None}, "string 'n/a'"),
        (X_WHOLE, with_value(Y, np.nan), {}, "1 of its labels are missing"),
        (X_WHOLE, with_value(Y, None), {}, "missing"),
        (X_WHOLE, pd.Series(with_value(Y, None), dtype="Int64"), {}, "missing"),
        (X_WHOLE, pd.Series(with_value(Y.astype(str), None), dtype="string"), {}, "missing"),
        (X_WHOLE, [np.nan, *"ab" * 59, "a"], {}, "missing"),
        (X_WHOLE, with_value(Y, "a"), {}, "mixes strings"),
        (X_WHOLE, Y * 0, {}, "only one class"),
        (X_WHOLE, Y + np.linspace(0, 0.5, 120), {}, "continuous"),
        (X_WHOLE, Y[1:], {}, "inconsistent"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*written as strings")
def test_bad_data_is_refused_with_its_cause(X, y, params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(X, y)


def test_numbers_beside_durations_in_lists_stay_numbers():
    numbers = np.arange(100)
    X = [[int(number), np.timedelta64(5, "ns")] for number in numbers]
    assert quick().fit(np.array(X, dtype=object), numbers > 50).score(X, numbers > 50) > 0.9


@pytest.mark.parametrize("time", ["datetime64[ns]", "datetime64[s, Asia/Tokyo]", "timedelta64[ms]"])
def test_an_arrow_table_of_numbers_and_times_gives_the_clean_result(time):
    arrow = pytest.importorskip("pyarrow")
    times = pd.Series(10**6 * X_WHOLE[:, 0].astype(int)).astype(time).where(X_WHOLE[:, 2] > -100)
    frame = pd.DataFrame({"time": times, "count": X_WHOLE[:, 1].astype(int), "is": Y == 2})
    X = arrow.Table.from_pandas(frame)
    clean, clf = quick().fit(frame, Y), quick().fit(X, Y)
    assert clf.certify(X, Y) == clean.certify(frame, Y)
    np.testing.assert_array_equal(clean.predict_proba(X), clean.predict_proba(frame))


def test_images_are_refused_with_advice():
    X, y = blobs(40)
    with pytest.raises(ValueError, match=r"shape \(40, 2, 2\).*reshape"):
        quick().fit(X.reshape(-1, 2, 2), y)
