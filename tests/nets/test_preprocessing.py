import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)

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
