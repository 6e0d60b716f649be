import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import preprocessing as pp
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

from skpacbayes import NotRigorousWarning, certify, derandomize

from ..helpers import blobs, messy, noise, quick

X, Y = blobs(240)


DOCUMENTS = [f"{'good' if label else 'bad'} word{i % 90} term{i % 7}" for i, label in enumerate(Y)]


class OwnScaler(pp.StandardScaler):
    pass


def shift_in_place(X):
    X += 5
    return X


@pytest.mark.parametrize(
    "steps",
    [
        [pp.StandardScaler()],
        [pp.MinMaxScaler(), "passthrough"],
        [pp.MaxAbsScaler()],
        [pp.RobustScaler(), make_column_transformer(("passthrough", slice(0, 4)))],
        [
            make_pipeline(
                make_column_transformer((pp.StandardScaler(), [0, 1]), remainder="passthrough")
            )
        ],
    ],
    ids=str,
)
def test_scalers_cancel(steps):
    certificate = certify(make_pipeline(*steps, quick()).fit(X, Y), X, Y)
    assert certificate.rigorous
    assert certificate.bound == pytest.approx(quick().fit(X, Y).certify(X, Y).bound, abs=1e-3)


@pytest.mark.parametrize(
    ("steps", "params"),
    [
        ([pp.Normalizer(), pp.PolynomialFeatures()], {"prior": "random"}),
        ([pp.PolynomialFeatures(), pp.StandardScaler()], {}),
        ([make_union(pp.Binarizer(), pp.StandardScaler())], {}),
        ([SimpleImputer(strategy="constant", keep_empty_features=True)], {}),
        ([make_column_transformer((PCA(), []), remainder="passthrough")], {}),
    ],
    ids=str,
)
def test_stateless_steps_are_rigorous(steps, params):
    assert certify(make_pipeline(*steps, quick(**params)).fit(X, Y), X, Y).rigorous


@pytest.mark.parametrize(
    "step", [pp.FunctionTransformer(np.tanh), FrozenEstimator(PCA(3).fit(blobs(seed=1)[0]))]
)
def test_trusted_steps_are_stated_assumptions(step):
    certificate = certify(make_pipeline(step, quick()).fit(X, Y), X, Y)
    assert certificate.rigorous
    assert any(type(step).__name__ in text for text in certificate.assumptions)


@pytest.mark.parametrize(
    ("steps", "params", "culprit"),
    [
        ([SelectKBest(k=2)], {}, "SelectKBest"),
        (
            [PCA(2, svd_solver="randomized", iterated_power=0, n_oversamples=1, random_state=0)],
            {},
            "PCA",
        ),
        ([SimpleImputer()], {}, "SimpleImputer"),
        ([OwnScaler()], {}, "OwnScaler"),
        ([pp.StandardScaler()], {"prior": "random", "preprocessor": None}, "StandardScaler"),
        ([pp.StandardScaler()], {"preprocessor": None}, "StandardScaler"),
        ([pp.StandardScaler()], {"preprocessor": pp.Normalizer()}, "StandardScaler"),
        ([pp.MinMaxScaler(clip=True)], {}, "MinMaxScaler"),
        ([pp.StandardScaler(), pp.Normalizer()], {}, "StandardScaler"),
        ([pp.StandardScaler(), pp.FunctionTransformer(np.tanh)], {}, "StandardScaler"),
        ([pp.RobustScaler(), make_union(pp.Binarizer(), "passthrough")], {}, "RobustScaler"),
        (
            [make_column_transformer(("passthrough", [0]), remainder=make_pipeline(PCA(1)))],
            {},
            "PCA",
        ),
        (
            [make_column_transformer(("passthrough", lambda X: X.std(0) > 1.2))],
            {},
            "ColumnTransformer",
        ),
    ],
)
def test_a_step_fitted_on_the_bound_rows_is_named(steps, params, culprit):
    model = make_pipeline(*steps, quick(**params)).fit(X, Y)
    with pytest.warns(NotRigorousWarning, match=f"{culprit}.*preprocessor="):
        certificate = certify(model, X, Y)
    assert not certificate.rigorous
    assert str(certificate).startswith("NOT RIGOROUS")
    assert certificate.prior_holdout_bound is None


def test_selection_on_noise_is_false_upstream_and_true_as_the_preprocessor():
    X, y = noise(200, 3000)
    with pytest.warns(NotRigorousWarning):
        assert certify(make_pipeline(SelectKBest(k=30), quick()).fit(X, y), X, y).bound < 0.5
    mended = certify(quick(preprocessor=SelectKBest(k=30)).fit(X, y), X, y)
    assert mended.rigorous
    assert mended.bound >= 0.5


def test_a_function_that_mixes_rows_is_not_rigorous():
    model = make_pipeline(pp.FunctionTransformer(lambda X: X / X.std(0)), quick()).fit(X, Y)
    with pytest.warns(NotRigorousWarning, match="other rows"):
        assert not certify(model, X, Y).rigorous


def test_a_target_encoder_is_flagged_though_its_rows_differ_from_fits():
    X, y = messy()
    model = make_pipeline(pp.TargetEncoder(), quick()).fit(X, y)
    with pytest.warns(NotRigorousWarning, match="TargetEncoder"):
        assert not certify(model, X, y).rigorous
    with pytest.raises(ValueError, match="fresh sample"):
        certify(model, X[::-1], y[::-1], holdout=True)


def test_a_column_transformer_on_a_messy_frame():
    X, y = messy()
    numbers = make_column_selector(dtype_include="number")
    columns = ColumnTransformer([("scale", pp.StandardScaler(), numbers)], remainder="passthrough")
    for output in ("default", "pandas"):
        model = make_pipeline(columns.set_output(transform=output), quick()).fit(X, y)
        certificate = certify(
            model, X.sample(frac=1, random_state=0), pd.Series(y).sample(frac=1, random_state=0)
        )
        assert certificate.rigorous
        assert certificate.bound < 0.15


def test_centring_does_not_cancel_in_sparse_rows():
    rows = pd.DataFrame({"x": X[:, 0], "text": DOCUMENTS})

    def model(scaler):
        columns = make_column_transformer(
            (scaler, ["x"]), (HashingVectorizer(n_features=64), "text")
        )
        assert sparse.issparse(columns.fit_transform(rows))
        return make_pipeline(columns, quick()).fit(rows, Y)

    assert certify(model(pp.MaxAbsScaler()), rows, Y).rigorous
    with pytest.warns(NotRigorousWarning, match="StandardScaler"):
        certify(model(pp.StandardScaler()), rows, Y)


@pytest.mark.parametrize(
    "build",
    [
        lambda step: make_pipeline(step, quick()),
        lambda step: quick(preprocessor=step),
        lambda step: quick(prior="random", preprocessor=FrozenEstimator(step.fit(X + 50))),
    ],
)
def test_a_step_that_works_in_place_is_applied_once(build):
    def results(step):
        rows, (X_new, y_new) = X + 50, blobs(seed=1)
        X_new += 50
        model = build(step).fit(rows.copy(), Y)
        found = [certify(model, rows, Y), derandomize(model, rows, Y)[1]]
        found += [
            certify(model, X_new, y_new, holdout=True),
            derandomize(model, X_new, y_new, holdout=True)[1],
        ]
        np.testing.assert_array_equal(rows, X + 50)
        return [(c.bound, c.rigorous, c.data_fingerprint) for c in found]

    assert results(pp.StandardScaler(copy=False)) == results(pp.StandardScaler())
    assert results(pp.FunctionTransformer(shift_in_place)) == results(
        pp.FunctionTransformer(lambda X: X + 5)
    )


@pytest.mark.parametrize("other", [1.7e9, "text"])
def test_mixing_is_seen_beside_a_large_or_a_text_column(other):
    frame = pd.DataFrame({"x": X[:, 0], "other": other})
    centre = pp.FunctionTransformer(lambda d: d.assign(x=d.x - d.x.mean()))
    with pytest.warns(NotRigorousWarning, match="other rows"):
        certify(make_pipeline(centre, quick()).fit(frame, Y), frame, Y)
