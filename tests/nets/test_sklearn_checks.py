import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skpacbayes import PACBayesMLPClassifier

from ..helpers import quick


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
