from functools import partial

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from torch import nn

from skpacbayes import (
    PACBayesMLPClassifier,
    PACBayesMLPRegressor,
    PACBayesTorchClassifier,
    certify,
    derandomize,
    operating_point,
    prediction_interval,
)

from ..helpers import blobs, noise, quick


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([PACBayesMLPClassifier(), quick(prior="random", max_epochs=30, n_votes=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("PACBayesMLPClassifier", quick())


def test_no_check_is_waived_by_a_tag():
    tags = get_tags(PACBayesMLPClassifier())
    assert not tags.non_deterministic
    assert not tags.classifier_tags.poor_score


def linear(shape, n_classes):
    return nn.Linear(shape[0], n_classes)


def few_epochs(kind, **params):
    own = {"module": linear} if kind is PACBayesTorchClassifier else {"hidden_layer_sizes": 2}
    return kind(**own, pretrain_epochs=1, max_epochs=1, random_state=0, **params)


KINDS = [PACBayesMLPClassifier, PACBayesMLPRegressor, PACBayesTorchClassifier]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize(
    "preprocessor", ["default", "learned", None, StandardScaler(), SimpleImputer()], ids=str
)
def test_the_tags_say_which_input_is_taken(kind, prior, preprocessor):
    model, (X, y) = few_epochs(kind, prior=prior), blobs(40)
    if preprocessor != "default":
        model.set_params(preprocessor=preprocessor)

    def takes(rows):
        try:
            clone(model).fit(rows, y).predict(rows)
        except (TypeError, ValueError):
            return False
        return True

    tags = get_tags(model).input_tags
    assert takes(X)
    assert tags.allow_nan == takes(np.where(X > 2, np.nan, X))
    assert tags.string == takes(np.where(X > 0, "high", "low"))
    if not (sklearn.__version__ == "1.6.0" and isinstance(preprocessor, SimpleImputer)):
        assert tags.sparse == takes(sparse.csr_matrix(X))  # that release's imputer has a wrong tag


@pytest.mark.parametrize("kind", KINDS)
def test_a_third_argument_of_fit_is_not_taken_for_the_subjects(kind):
    X, y = blobs(40)
    with pytest.raises(TypeError, match="positional"):
        few_epochs(kind).fit(X, y, np.arange(40) % 7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prior", ["learned", "random"])
def test_a_fit_on_all_rows_certifies_only_on_a_fresh_sample(kind, prior):
    (X, y), (X_new, y_new) = blobs(), blobs(seed=1)
    model = few_epochs(kind, prior=prior, prior_fraction=1.0).fit(X, y)
    if prior == "learned":
        assert model.prior_indices_.tolist() == list(range(len(y)))
    calls = [certify, derandomize]
    if kind is not PACBayesMLPRegressor:
        calls += [partial(operating_point, recall=0.5), partial(certify, risk="roc_auc")]
    elif prior == "learned":
        calls.append(prediction_interval)
    if kind is PACBayesMLPClassifier:
        calls.append(kind.evidence)
    for call in calls:
        with pytest.raises(ValueError, match=r"prior_fraction=1\.0.*holdout=True"):
            call(model, X, y)
    with pytest.raises(ValueError, match="fresh sample"):
        model.certify(X, y, holdout=True)
    assert model.certify(X_new, y_new, holdout=True).rigorous


def test_a_fit_on_all_rows_is_calibrated_on_rows_that_it_had_not_yet_seen():
    (X, y), (X_new, _) = noise(400), noise(400, seed=1)
    clf = quick(hidden_layer_sizes=64, pretrain_epochs=60, prior_fraction=1.0).fit(X, y)
    assert clf.score(X, y) > 0.9
    assert clf.predict_proba(X_new).max(1).mean() < 0.65
