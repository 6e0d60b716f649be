"""Each careless input gets the clean result, or a message with the column and a value."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils import validation

from skpacbayes._data.table import Table
from skpacbayes._nets.fitted.encoding import DenseEncoder
from skpacbayes._nets.fitted.reading import warn_of_columns

from ..helpers import FRAMES, blobs, quick

RNG = np.random.default_rng(0)
DAYS = pd.to_timedelta(RNG.integers(0, 1000, 300), "D")
X = pd.DataFrame(
    {
        "answer": RNG.choice(["Yes", "No", None], 300),
        "rooms": RNG.choice(["1", "2", "3", "4", "5+"], 300),
        "day": pd.Timestamp("2020") + DAYS,
        "wait": DAYS[::-1],
        "size": RNG.integers(5, size=300),
    }
)
Y = (X.answer == "Yes") ^ (X["size"] > 2)
MILLISECONDS = (DAYS / pd.Timedelta(milliseconds=1)).astype(int)


def via_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


@pytest.fixture(scope="module", params=["pandas", "polars"])
def models(request):
    convert = FRAMES["polars"] if request.param == "polars" else lambda frame: frame
    clf = quick().fit(convert(X), Y)
    return convert, clf, clf.derandomize(convert(X), Y)[0]


@pytest.mark.parametrize(
    "change",
    [
        {"answer": X.answer + " "},
        {"answer": "  " + X.answer.str.lower()},
        {"answer": X.answer.str.upper().fillna("")},
        {"rooms": X.rooms.replace("5+", "5+ ")},
        {"day": X.day.astype(str)},
        {"day": X.day.dt.strftime("%Y-%m-%dT%H:%M:%S.000")},
        {"day": X.day.dt.date},
        {"day": X.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")},
        {"size": X["size"].astype(str)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_spelling_gets_the_clean_result(models, change):
    convert, *both = models
    for model in both:
        found = model.predict_proba(convert(X.assign(**change)))
        np.testing.assert_allclose(found, model.predict_proba(convert(X)), atol=1e-12)


def test_a_batch_of_categories_that_look_like_numbers_gets_the_clean_result(models):
    convert, *both = models
    few = X[X.rooms != "5+"]
    for model in both:
        for dtype in (int, float):
            found = model.predict_proba(convert(few.astype({"rooms": dtype})))
            np.testing.assert_array_equal(found, model.predict_proba(convert(few)))
        unseen = [model.predict_proba(convert(X[:1].assign(rooms=value))) for value in (7, "9+")]
        np.testing.assert_array_equal(*unseen)


def test_cells_of_mixed_types_and_zones_are_each_read_alone():
    clf, zoned = quick().fit(X, Y), (X.day + pd.Timedelta(hours=9)).dt.strftime("%FT%T+09:00")
    mixed = X.assign(
        rooms=[text if text == "5+" else int(text) for text in X.rooms],
        day=zoned.where(X.index % 2 == 0, X.day.astype(str)),
    )
    for model in (clf, clf.derandomize(X, Y)[0]):
        np.testing.assert_array_equal(model.predict_proba(mixed), model.predict_proba(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"day": MILLISECONDS + 1577836800000}, r"'day' holds numbers, such as 1\d{12}.*dates"),
        ({"day": MILLISECONDS / 1000 + 1577836800}, "'day' holds numbers"),
        ({"day": X.day.dt.strftime("%d/%m/%Y")}, r"'day' holds the string '\d\d/\d\d/.*dates"),
        ({"wait": MILLISECONDS}, "'wait' holds numbers.*durations"),
        ({"size": X.day}, "'size' holds dates, such as 202.*numbers"),
        ({"size": X.wait}, "'size' holds durations"),
    ],
)
def test_a_column_of_another_kind_is_refused_by_both(models, change, message):
    convert, clf, export = models
    with pytest.raises(ValueError, match=message):
        clf.predict(convert(X.assign(**change)))
    with pytest.raises((TypeError, ValueError)):
        export.predict(convert(X.assign(**change)))


@pytest.mark.parametrize("yes", ["Y", "yES", "Yes\t"])
def test_far_fewer_matches_draw_a_warning_and_are_read_alike(models, yes):
    convert, clf, export = models
    changed, unseen = (convert(X.replace({"answer": {"Yes": text}})) for text in (yes, "other"))
    with pytest.warns(UserWarning, match=r"'answer' matches no category.*holds '[Yy].*'Yes'"):
        clf.predict(changed)
    np.testing.assert_array_equal(export.predict_proba(changed), export.predict_proba(unseen))


def test_one_of_three_categories_that_is_renamed_is_noticed_after_a_small_fit():
    frame = pd.DataFrame({"city": ["Oslo", "Lima", "São Paulo"] * 60})
    clf = quick().fit(frame, frame.city == "Oslo")
    decomposed = frame.city.str.normalize("NFD").to_frame()
    np.testing.assert_array_equal(clf.predict_proba(decomposed), clf.predict_proba(frame))
    with pytest.warns(UserWarning, match="33% of X's column 'city'.*'Sao Paulo'"):
        clf.predict(frame.replace("São Paulo", "Sao Paulo"))


def test_categories_that_differ_in_case_alone_stay_apart():
    frame = pd.DataFrame({"piece": list("bBkK") * 50})
    y = frame.piece.str.isupper()
    clf = quick().fit(frame, y)
    assert clf.score(frame, y) == clf.derandomize(frame, y)[0].score(frame, y) == 1


def test_honest_unseen_categories_are_not_doubted():
    rng, n_unmatched = np.random.default_rng(0), 0
    for n_prior in (10, 50, 300, 2000) * 15:
        weights = 1 / np.arange(1, rng.choice([5, 50, 300, 5000])) ** rng.uniform(0, 2)
        cells = rng.choice(len(weights), (n_prior + 600, 1), p=weights / weights.sum())
        table = Table(np.char.add("v", cells.astype(str)))
        encoder = DenseEncoder.fit(table.take(slice(n_prior)))
        for size in (1, 20, 600):  # a warning fails the test
            rows = encoder.transform(table.take(slice(n_prior, n_prior + size)))
        n_unmatched += (rows.sum(1) == 0).mean() > 0.2
    assert n_unmatched > 20


def test_a_column_that_describes_a_subject_is_doubted_only_when_it_changes():
    rng = np.random.default_rng(0)
    for n_towns, n_rows in [(40, 10), (100, 30), (300, 5), (3000, 20)] * 5:
        who = np.repeat(np.arange(200), rng.integers(1, 2 * n_rows, 200))
        towns = np.char.add("t", rng.integers(n_towns, size=(200, 1)).astype(str))[who]
        encoder = DenseEncoder.fit(Table(towns[who < 100]), who[who < 100])
        for last in (103, 110, 200):  # a warning fails the test
            encoder.transform(Table(towns[(who >= 100) & (who < last)]))
        if n_towns == 40:
            with pytest.warns(UserWarning, match="matches no category"):
                encoder.transform(Table(np.char.add(towns, "x")))


@pytest.mark.parametrize("stray", ["?", "n.a."])
def test_one_stray_cell_among_a_few_numbers_is_named(stray):
    clean, row = X[["answer", "size"]], quick().fit(X, Y).prior_indices_[0]
    dirty = clean.astype({"size": object})
    dirty.loc[row, "size"] = stray
    with pytest.warns(UserWarning, match=f"'size' holds numbers written as strings.*'{stray[0]}"):
        clf = quick().fit(via_csv(dirty), Y)
    others = clean.drop(row)
    np.testing.assert_array_equal(clf.predict(others), clf.predict(via_csv(dirty).drop(row)))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%dT%H:%M:%S"])
def test_dates_that_are_strings_in_fit_are_named(form):
    with pytest.warns(UserWarning, match=r"'day' holds dates written as strings, such as '\d"):
        quick().fit(X.assign(day=X.day.dt.strftime(form)), Y)


def test_reordered_columns_with_integer_names():
    rows, y = blobs()
    frame = pd.DataFrame(rows)
    for params in ({}, {"prior": "random"}):
        clf = quick(**params).fit(frame, y)
        with pytest.raises(ValueError, match="column 3 where fit had 0"):
            clf.predict(frame[[3, 1, 2, 0]])
        np.testing.assert_array_equal(
            clf.predict(frame.set_axis([1, 2, 3, 4], axis=1)), clf.predict(rows)
        )
        model, _ = clf.derandomize(frame, y)
        np.testing.assert_array_equal(model.predict(frame[[3, 1, 2, 0]]), model.predict(rows))


def test_reordered_columns_in_a_frame_whose_names_scikit_learn_does_not_see(monkeypatch):
    monkeypatch.setattr(validation, "_get_feature_names", lambda X: None)  # as 1.6 with polars
    rows, y = blobs()
    frame = pl.DataFrame(rows, schema=list("abcd"))
    clf = quick().fit(frame, y)
    with pytest.raises(ValueError, match="column 'd' where fit had 'a'"):
        clf.predict(frame[list("dbca")])
    model, _ = clf.derandomize(frame, y)
    np.testing.assert_array_equal(model.predict(frame[list("dbca")]), model.predict(frame))


def test_the_shared_tables_draw_no_warning(shared_data):
    files = sorted(shared_data.glob("tables/*.csv"))
    assert files
    for file in files:
        table = Table(pd.read_csv(file).drop(columns="label"))
        rows = np.random.default_rng(0).permutation(table.n_rows)[: table.n_rows // 2]
        encoder = DenseEncoder.fit(table.take(rows))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warn_of_columns(table, None, "auto")
            encoder.transform(table)
        assert not caught, file.name


def test_an_id_that_repeats_points_to_subjects():
    with pytest.warns(UserWarning, match=r"'who' looks like an ID.*subjects="):
        quick().fit(X.assign(who=[f"p{i // 2}" for i in range(300)]), Y)
