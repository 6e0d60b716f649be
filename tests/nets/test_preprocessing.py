import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)

from skpacbayes import PACBayesMLPClassifier, PACBayesMLPRegressor, certify

from ..helpers import blobs, messy, quick

X, Y = blobs(240)


DOCUMENTS = [f"{'good' if label else 'bad'} word{i % 90} term{i % 7}" for i, label in enumerate(Y)]


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_users_transformer_is_cloned_and_fitted_on_the_prior_rows(output):
    X, y = messy()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((StandardScaler(), ["income"]), (encoder, ["city"]))
    with sklearn.config_context(transform_output=output):
        clf = quick(preprocessor=steps).fit(X, y)
        assert clf.certify(X, y).rigorous
    assert not hasattr(steps, "transformers_")
    scaler = clf._model.predictor.encoder.transformer.named_transformers_["standardscaler"]
    assert scaler.mean_[0] == pytest.approx(X.income.iloc[clf.prior_indices_].mean())


def test_a_stateless_preprocessor_costs_no_rows():
    X, y = blobs()
    certificate = quick(prior="random", preprocessor=Normalizer()).fit(X, y).certify(X, y)
    assert (certificate.rigorous, certificate.n_samples) == (True, 200)


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_a_frozen_preprocessor_is_a_stated_assumption_and_is_copied(prior):
    X, y = blobs()
    scaler = StandardScaler().fit(blobs(seed=1)[0])
    clf = quick(prior=prior, preprocessor=FrozenEstimator(scaler)).fit(X, y)
    certificate = clf.certify(X, y)
    assert any("FrozenEstimator" in text for text in certificate.assumptions)
    scaler.fit(X * 5)
    assert clf.certify(X, y) == certificate


def test_a_preprocessor_that_mixes_rows_is_refused():
    with pytest.raises(ValueError, match="other rows"):
        quick(preprocessor=FunctionTransformer(lambda X: X - X.mean(0))).fit(*blobs())


def test_a_frozen_model_inside_a_preprocessor_is_a_stated_assumption():
    X, y = blobs()
    selector = SelectFromModel(FrozenEstimator(LogisticRegression().fit(*blobs(seed=1))))
    assert "frozen" in " ".join(quick(preprocessor=selector).fit(X, y).certify(X, y).assumptions)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_vectoriser_can_be_the_preprocessor(container):
    documents = container(DOCUMENTS)
    clf = quick(preprocessor=TfidfVectorizer(), pretrain_epochs=80).fit(documents, Y)
    assert clf.certify(documents, Y).bound < 0.25
    model, certificate = clf.derandomize(documents, Y)
    assert certificate.rigorous
    assert model.predict(["good word1"]) == clf.predict(["good word1"]) == 1


@pytest.mark.parametrize("kind", [PACBayesMLPClassifier, PACBayesMLPRegressor])
def test_a_random_prior_takes_a_messy_table_by_default(kind):
    X, y = messy()
    model = kind(4, prior="random", pretrain_epochs=1, max_epochs=1, random_state=0)
    found = model.fit(X, 1 * (y == "yes")).predict(X)
    model.set_params(preprocessor="learned").fit(X, 1 * (y == "yes"))
    np.testing.assert_array_equal(found, model.predict(X))


def test_a_random_prior_stays_rigorous_behind_a_scaler():
    X, y = blobs()
    model = make_pipeline(StandardScaler(), quick(prior="random")).fit(X, y)
    assert certify(model, X, y).rigorous


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("n_columns", [128, 129])
def test_a_random_prior_sees_no_row_of_wide_numbers(form, n_columns):
    X, y = blobs(60, n_columns=n_columns)
    clf = quick(prior="random", pretrain_epochs=1).fit(form(X), y)
    assert len(clf.prior_indices_) == (15 if n_columns == 128 else 0)


def test_one_column_of_text_among_wide_numbers_is_encoded():
    X, y = blobs(60, n_columns=200)
    frame = pd.DataFrame(X).add_prefix("x").assign(city=np.where(y, "Oslo", "Lima"))
    assert len(quick(prior="random", pretrain_epochs=1).fit(frame, y).prior_indices_) == 15
