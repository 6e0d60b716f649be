"""No order of the rows changes a certificate, even where many rows are equal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import PACBayesMLPRegressor, certify
from skpacbayes._nets.fitted.identity import _shuffled
from skpacbayes._nets.mlp.defaults import random_prior_shapes
from skpacbayes._proof.budget import MOST_SHAPES
from skpacbayes.risks import Cost, ErrorQuantile, Gap, GroupError, Loss, MeanError, Tolerance

from ..helpers import blobs, people, quick

pytestmark = pytest.mark.filterwarnings("ignore:There are few distinct rows")

RNG = np.random.default_rng(0)
WHO = np.arange(150).repeat(4)
X = pd.DataFrame(RNG.integers(2, size=(600, 3)) / 1, columns=list("abc"))
RURAL, WEIGHTS = (RNG.random(150) < 0.3)[WHO], RNG.uniform(1, 3, 600)
Y = ((X.a > 0).to_numpy() ^ (RNG.random(600) < np.where(RURAL, 0.4, 0.1))) * 1
BASELINE = LogisticRegression().fit(X[:9] + 0.5, np.arange(9) % 2)
ORDERS = [np.arange(600), RNG.permutation(600), np.argsort(RURAL, kind="stable")]


def every_risk(rural):
    names = ["error", "class_error", "prediction_error", "f1", "balanced_accuracy"]
    own = Loss(lambda y, said: 0.1 + 0.7 * (y > said), 0, 1)
    return [*names, GroupError(rural), Gap(rural), Cost([[0, 0.3], [1.1, 0]]), own]


@pytest.mark.parametrize("subjects", [False, True])
@pytest.mark.parametrize("kind", ["learned", "random", "holdout"])
def test_no_order_changes_any_certificate(kind, subjects):
    model = BASELINE
    if kind != "holdout":
        model = quick(prior=kind).fit(X, Y, subjects=WHO if subjects else None)

    def certificates(order):
        given = {"subjects": WHO[order] if subjects else None, "holdout": kind == "holdout"}
        rows = X.iloc[order], Y[order]
        own = WEIGHTS[WHO] if subjects else WEIGHTS
        weights = {"sample_weight": own[order], "max_weight": 3, "baseline": BASELINE}
        return [
            certify(model, *rows, risk=every_risk(RURAL[order]), **given),
            certify(model, *rows, risk=["error", "f1", Gap(RURAL[order])], **given, **weights),
            None
            if subjects or kind == "random"
            else certify(model, *rows, risk="roc_auc", **given),
        ]

    first, *others = map(certificates, ORDERS)
    assert others == [first, first]


def test_nor_a_regressors():
    y = Y + X.b.to_numpy() / 3
    model = PACBayesMLPRegressor(4, pretrain_epochs=5, max_epochs=1, random_state=0).fit(X, y)
    risk = [ErrorQuantile(), Tolerance(0.3), MeanError(2)]
    first, *others = (
        model.certify(X.iloc[o], y[o], risk=risk, sample_weight=WEIGHTS[o], max_weight=3)
        for o in ORDERS
    )
    assert others == [first, first]


def test_a_group_stays_with_its_subjects_or_is_refused():
    order, frame = ORDERS[1], X.assign(rural=RURAL)
    drop = ColumnTransformer([("kept", "passthrough", list("abc"))])
    clf = quick(preprocessor=drop).fit(frame, Y, subjects=WHO)
    n_rural = len(set(WHO[RURAL]) - set(WHO[clf.prior_indices_]))
    found = clf.certify(frame.iloc[order], Y[order], risk=GroupError("rural"), subjects=WHO[order])
    assert found["group_error[1]"].n_samples == n_rural

    clf = quick().fit(X, Y, subjects=WHO)
    for names in (WHO, WHO + 1000):
        found = clf.certify(
            X.iloc[order], Y[order], risk=GroupError(RURAL[order]), subjects=names[order]
        )
        assert found["group_error[True]"].n_samples == pytest.approx(
            n_rural, abs=3 * names[0] / 1000
        )
    assert clf.certify(X, Y, risk=GroupError(RURAL))["group_error[True]"].n_samples == n_rural
    with pytest.raises(ValueError, match="need their subjects= too"):
        clf.certify(X.iloc[order], Y[order], risk=GroupError(RURAL[order]))


def test_equal_rows_are_matched_at_random_and_not_sorted():
    """Every position is then as likely to get a group's row, whatever the split."""
    firsts = []
    for size in range(20, 420):
        groups = (np.arange(size) % 2).astype(np.uint64)
        firsts.append(groups[np.argmin(_shuffled(np.zeros(size, np.uint64), groups, seed=0))])
    assert np.mean(firsts) == pytest.approx(0.5, abs=0.1)


def test_indexes_in_another_order_are_refused_wherever_they_meet():
    rows, y, who = people()
    rows, ids = pd.DataFrame(rows).sample(frac=1, random_state=0), pd.Series(who)
    y = pd.Series(y).loc[rows.index]
    with pytest.raises(ValueError, match="subjects has another index than y"):
        make_pipeline(StandardScaler(), quick()).fit(rows, y, pacbayesmlpclassifier__subjects=ids)
    model = LogisticRegression().fit(*blobs(seed=5))
    for given in (
        {"subjects": ids},
        {"sample_weight": ids, "max_weight": 99},
        {"risk": Gap(ids % 2)},
    ):
        with pytest.raises(ValueError, match="another index than y"):
            certify(model, rows.to_numpy(), y, holdout=True, **given)
    with pytest.raises(ValueError, match="y has another index than X"):
        certify(model, rows, y.sort_index(), holdout=True)


def test_subjects_that_only_certify_knows_pay_for_every_shape():
    shapes = {tuple(s) for n in (10, 10**4, 10**7) for s in random_prior_shapes(n, 784)}
    assert len(shapes) == MOST_SHAPES
    rows, y, who = people()
    clf = quick(prior="random", preprocessor=None).fit(rows, y)
    clf._model = type(clf._model)(**vars(clf._model) | {"n_shapes": 2})
    assert "search: the other 1 of 2 candidates" in clf.certify(rows, y).ledger
    assert "search: the other 2 of 3 candidates" in clf.certify(rows, y, subjects=who).ledger


def test_other_claims_pay_for_the_choice_between_two_prior_variances():
    rows, y = blobs()
    assert quick().fit(rows, y).evidence(rows, y).prior_price == 0
    chosen = quick(hidden_layer_sizes="auto", pretrain_epochs=2).fit(rows, y)
    assert chosen.evidence(rows, y).prior_price == pytest.approx(np.log(2))
