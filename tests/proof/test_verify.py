import copy
import functools
import json
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skpacbayes import (
    Certificate,
    Evidence,
    JointCertificate,
    PACBayesMLPRegressor,
    bounds,
    certify_mean,
    certify_predictions,
    certify_threshold,
    operating_point,
    prediction_interval,
)
from skpacbayes._proof import risk, rules
from skpacbayes.model_selection import PACBayesCV
from skpacbayes.risks import (
    BalancedError,
    Brier,
    ByGroup,
    Cost,
    ErrorQuantile,
    Gap,
    GroupError,
    Loss,
    MacroF1,
    MeanError,
    PredictionError,
    Tolerance,
    TopK,
)

from ..helpers import blobs, quick
from ..nets.test_storage import STORED

X, Y = blobs(400, gap=2)
SAID, RIVAL, GROUPS = (X[:, 1] > X[:, 0]) * 1, (X[:, 1] > 1) * 1, X[:, 3] > 0
NUMBERS = X[:, 0].round(), X[:, 1].round()
# What a certificate is told, and nothing else in it implies.
GIVEN = {"predictor", "assumptions", "majority_error", "prior_holdout_bound", "column"}
GIVEN |= {"settings", "version", "model_fingerprint", "data_fingerprint", "predictions_fingerprint"}
SEVERAL_MEANS = {"roc_auc", "balanced_error", "gap", "prediction_error_at_prevalence", "macro_f1"}
RULES_WITH_COUNTS = {"pairs_of_groups", "exact_classes", "product_of_classes", "macro_f1"}
RULES_WITH_COUNTS |= {"ranked_pairs", "paired_rankings"}


@pytest.fixture(scope="module")
def issued():
    """Certificates that use every rule and every kind of risk between them."""
    cost, who = Cost([[-1, 2], [5, 0]]), np.arange(400) // 2
    risks = ["error", "f1", "balanced_accuracy", Gap(GROUPS), cost]
    learned, voters = quick().fit(X, Y), quick(prior="random", n_votes=2, max_epochs=20).fit(X, Y)
    other = LogisticRegression().fit(*blobs(20, seed=1))
    regressor = PACBayesMLPRegressor(4, pretrain_epochs=2, max_epochs=1, random_state=0)
    distances = [ErrorQuantile(), MeanError(3), MeanError(2, True, True), Tolerance(1, 0.1)]
    by_group = [GroupError(GROUPS), ByGroup(cost, GROUPS), ByGroup(PredictionError(1), GROUPS)]
    own = Loss(np.not_equal, 0, 3, "mine")
    joints = [
        learned.certify(X, Y, risk=[*risks, "roc_auc"]),
        voters.certify(X, Y, risk=["f1", cost], baseline=other),
        voters.derandomize(X, Y, risk=["error", Gap(GROUPS)])[1],
        certify_predictions(*NUMBERS, risk=distances),
        certify_predictions(*NUMBERS, risk=distances[:2], baseline=NUMBERS[0] + 1, two_sided=True),
        certify_predictions(Y, SAID, risk=[Gap(Y, "recall"), PredictionError(1, 0.1), own]),
        certify_predictions(Y, SAID, risk=by_group, n_candidates=3),
        certify_predictions(
            Y, SAID, risk=["recall", BalancedError({0: 0.9, 1: 0.1})], subjects=who
        ),
        certify_predictions(Y, SAID, risk=["error"], sample_weight=1 + Y, max_weight=3),
        certify_predictions(Y, SAID, risk=["error", "f1"], baseline=RIVAL, two_sided=True),
        certify_predictions(Y, y_score=np.eye(2)[SAID], risk=[TopK(1), Brier()]),
        certify_predictions(Y, SAID, y_score=X[:, 1], risk=["roc_auc"], subjects=who),
        certify_predictions(Y, SAID, risk=[MacroF1(), GroupError(Y, categories=[0, 1, 2])]),
        certify_predictions(Y, y_score=X[:, 1], risk=["roc_auc"], baseline=X[:, 2]),
        certify_predictions(
            Y, SAID, risk=[Gap(GROUPS, "selection", ratio=True), "balanced_accuracy"]
        ),
        certify_predictions(Y, SAID, risk=[PredictionError(1, 0.1)], subjects=who),
        certify_predictions(who % 7, (who + ~SAID % 2 * GROUPS) % 7, risk=["balanced_accuracy"]),
        certify_threshold(Y, X[:, 1], recall=0.8)[1],
        certify_threshold(Y * (1 + GROUPS), X[:, 1], recall=0.8, pos_label=1)[1],
        certify_threshold(Y, X[:, 1], precision=0.8)[1],
        operating_point(other, X, Y, error=0.1, abstain=-1, holdout=True)[1],
    ]
    singles = [
        PACBayesCV(other, n_draws=2, random_state=0).fit(X, Y).certify(X, Y),
        quick(keep="posterior").fit(X, Y).certify(X, Y),
        certify_mean(NUMBERS[0], low=-5, high=8),
        Evidence(0.1, 10**5, 2.0, 500, expected_loss=0.1).certify(n_candidates=3),
        Evidence(0.1, None, 2.0, 500).certify(inequality=bounds.langford_seeger),
        prediction_interval(regressor.fit(X, X[:, 0]), X, X[:, 0])[1],
    ]
    return [*singles, *(member for joint in joints for member in joint.values())]


def test_every_certificate_verifies_after_json(issued):
    limits = (limit for one in issued for limit in (one.arithmetic, one.lower_arithmetic) if limit)
    used = {step["rule"] for limit in limits for step in rules.steps(limit)}
    assert used == set(rules._RULES)
    assert {risk.kind_of(one) for one in issued} == set(risk._KINDS)
    for certificate in issued:
        stored = json.loads(json.dumps(certificate.to_dict(), allow_nan=False))
        assert stored["format_version"] == (3 if certificate.lower_bound is None else 4)
        loaded = Certificate.from_dict(stored)
        assert (loaded, hash(loaded)) == (certificate, hash(certificate))
        loaded.verify()


def edits(value, change):
    """Yield the path to each value within a stored certificate, and a copy with it changed."""
    if not isinstance(value, dict | list):
        yield from (((), other) for other in change(value))
        return
    for key in value if isinstance(value, dict) else range(min(2, len(value))):
        for path, edited in edits(value[key], change):
            changed = copy.copy(value)
            changed[key] = edited
            yield (key, *path), changed


def plausible(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1 if isinstance(value, int) else value * 0.9 or 0.01]
    return [0.01] if value is None else ["9" + value]


def is_given(certificate, field):
    """Tell whether nothing else in a certificate implies this field."""
    kind = certificate.definition["kind"]
    if field == "risk":  # which the user may name
        return kind == "cost" or "group" in certificate.definition
    has_counts = certificate.arithmetic["rule"] in RULES_WITH_COUNTS
    return field in GIVEN or (field == "observed" and kind in SEVERAL_MEANS and not has_counts)


def test_no_edit_of_one_field_changes_what_is_printed_and_still_verifies(issued, monkeypatch):
    monkeypatch.setattr(rules, "redo", functools.cache(rules.redo))  # most edits leave it alone
    missed, alike = set(), {(one.risk, one.inequality, one.meaning): one for one in issued}
    for certificate in alike.values():
        printed = str(certificate)
        for path, stored in edits(certificate.to_dict(), plausible):
            if is_given(certificate, path[0]):
                continue
            try:
                (edited := Certificate.from_dict(stored)).verify()
            except ValueError:
                continue
            if str(edited) != printed:
                missed.add((certificate.risk, *path))
    assert not missed


def test_a_damaged_field_gives_a_value_error_or_a_page(issued):
    kinds = {risk.kind_of(one): one for one in issued}
    for certificate in (kinds[kind] for kind in ("gap", "cost")):
        for _, stored in edits(certificate.to_dict(), lambda _: [[3], 10**400]):
            try:
                page = Certificate.from_dict(stored).to_html()
            except ValueError:
                continue
            assert "What is claimed" in page


def test_deep_or_misshapen_json_is_refused():
    stored = certify_predictions(Y, SAID).to_dict()
    deep = stored["arithmetic"]
    for _ in range(sys.getrecursionlimit()):
        deep = {"rule": "lowest", "parts": [deep]}
    gap = stored["definition"] | {"kind": "gap"}
    for edit in ({"arithmetic": deep}, {"arithmetic": {"parts": [3]}}, {"definition": gap}):
        with pytest.raises(ValueError, match="certificate"):
            Certificate.from_dict(stored | edit)


def with_arithmetic(certificate, arithmetic):
    """Return a certificate whose figures all follow from other arithmetic."""
    found = rules.redo(arithmetic)
    figures = {"arithmetic": arithmetic, "bound": found.bound, "inequality": found.inequality}
    return Certificate.from_dict(certificate.to_dict() | figures)


def test_a_bound_must_spend_its_own_share_of_delta_on_an_inequality():
    searched = certify_predictions(Y, SAID, n_candidates=1000)
    greedy = {**searched.arithmetic, "delta": max(searched.ledger.values())}
    with pytest.raises(ValueError, match="does not grant"):
        with_arithmetic(searched, greedy).verify()
    measured = {"rule": "exact_loss", "loss": searched.empirical_risk, "n": 400}
    with pytest.raises(ValueError, match="proves no limit"):
        with_arithmetic(searched, measured).verify()
    twice = {"rule": "lowest", "parts": [dict(searched.arithmetic)] * 2}
    with pytest.raises(ValueError, match="spend"):
        with_arithmetic(searched, twice).verify()


def test_a_share_that_is_retyped_everywhere_but_in_the_arithmetic_does_not_verify():
    stored = certify_predictions(*NUMBERS, risk=ErrorQuantile(0.5)).to_dict()
    stored["definition"]["share"] = 0.99
    words = {name: stored[name].replace("50%", "99%") for name in ("meaning", "observed")}
    with pytest.raises(ValueError, match="definition"):
        Certificate.from_dict(stored | words | {"risk": "error_quantile[0.99]"}).verify()


def test_a_higher_confidence_does_not_verify(issued):
    for certificate in issued:
        stored = certificate.to_dict()
        stored["delta"] /= 7
        stored["ledger"] = {purpose: share / 7 for purpose, share in stored["ledger"].items()}
        with pytest.raises(ValueError, match="ledger"):
            Certificate.from_dict(stored).verify()


def test_edited_counts_and_broken_records_are_named():
    stored = certify_predictions(Y, np.roll(Y, 1), risk=["error"]).to_dict()
    record = stored["certificates"][0]["arithmetic"]
    record["errors"] -= 1
    with pytest.raises(ValueError, match=r"error: .*bound is"):
        JointCertificate.from_dict(stored).verify()
    del record["n"]
    with pytest.raises(ValueError, match="cannot be redone"):
        JointCertificate.from_dict(stored).verify()


def test_an_older_certificate_verifies_or_says_what_it_lacks():
    stored = json.loads((STORED / "format-1" / "joint.json").read_text())["certificate"]
    joint = JointCertificate.from_dict(stored)
    joint["error"].verify()
    assert joint["error"].at_least == 1 - joint["error"].bound
    assert joint["cost"].at_least is None
    with pytest.raises(ValueError, match="lacks the figures"):
        joint["cost"].verify()
    with pytest.raises(ValueError, match="bound is"):
        Certificate.from_dict(joint["error"].to_dict() | {"bound": 0.99}).verify()


def test_a_label_that_is_only_predicted_leaves_a_certificate_verifiable():
    risks, said = ["brier", PredictionError(1), "balanced_accuracy"], np.r_[7, SAID[1:]]
    with pytest.warns(UserWarning, match="7"):
        joint = certify_predictions(Y, said, y_score=SAID / 2, risk=risks)
    joint.verify()
    assert joint["brier"].definition["range"] == (0, 1)


@pytest.mark.parametrize(("low", "high"), [(0.1, 1.1), (0.3, 10), (-0.7, 0.7)])
def test_a_rounded_range_of_differences_verifies(low, high):
    found = certify_predictions(Y, SAID, risk=Cost([[low, high], [high, low]]), baseline=RIVAL)
    found.verify()
    assert found.definition["range"] == pytest.approx((low - high, high - low))


def test_the_other_classs_prevalence_or_another_lower_limit_does_not_verify():
    for options in ({}, {"subjects": np.arange(400) // 2}):
        found = certify_predictions(
            Y, SAID, risk=PredictionError(1, 0.75), two_sided=True, **options
        )
        found.verify()
        stored = found.to_dict()
        stored["definition"]["prevalence"] = 0.25
        words = {name: stored[name].replace("0.75", "0.25") for name in ("risk", "meaning")}
        with pytest.raises(ValueError, match="definition"):
            Certificate.from_dict(stored | words).verify()
    good, bad = (
        certify_predictions(Y, said, two_sided=True).to_dict() for said in (SAID, 1 - SAID)
    )
    lower = {name: bad[name] for name in ("lower_bound", "lower_arithmetic")}
    with pytest.raises(ValueError, match="same rows"):
        Certificate.from_dict(good | lower).verify()


def test_rows_of_no_weight_are_observed_as_none():
    weights = {"sample_weight": 1 - RIVAL, "max_weight": 1}
    found = certify_predictions(Y, SAID, risk="precision", baseline=RIVAL, **weights)
    found.verify()
    assert found.observed.endswith("for the baseline, no rows")
