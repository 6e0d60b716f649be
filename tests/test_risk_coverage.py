"""The formulas by which the coverage study knows the truth, and a quick form of that study."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks import coverage, margins, risk_coverage


def test_the_formulas_match_scikit_learns_on_a_resampled_table():
    rows = risk_coverage.population("scorecard, heavy ties")[:300]
    times = np.random.default_rng(0).integers(3, size=(1, 300))
    y, said, score = (np.repeat(rows[name], times[0]) for name in ("y", "said", "score"))
    for risk, metric in {
        "error": metrics.accuracy_score(y, said),
        "balanced error": metrics.balanced_accuracy_score(y, said),
        "F1": metrics.f1_score(y, said),
        "macro F1": metrics.f1_score(y, said, average="macro"),
        "precision": metrics.precision_score(y, said),
        "AUC": metrics.roc_auc_score(y, score),
    }.items():
        assert risk_coverage.value(risk, False, rows, rows, times) == pytest.approx(1 - metric)


def test_all_cases_on_plain_arrays_together_are_rarely_false():
    cases = [c for c in risk_coverage.CASES.values() if c["model"] not in risk_coverage.NETWORKS]
    results = [coverage.measure(n_trials=2, deltas=[0.05], **case) for case in cases]
    n_false = sum(round(2 * result["false at 0.05"]) for result in results)
    assert n_false <= stats.binom.isf(0.001, 2 * len(cases), 0.05)
    assert not any(result["flagged"] for result in results)


@pytest.mark.parametrize(
    ("case", "most"),
    [
        ("error minus a baseline's, 10% disagreement", 1.1),
        ("F1", 1.15),
        ("balanced error, 10 classes", 1.15),
        ("balanced error, 500 against 1,500", 1.15),
        ("gap, 2 groups", 1.15),
        ("F1 minus a baseline's, correlation 0.9", 1.35),
        ("precision minus a baseline's, correlation 0.9", 1.35),
        ("macro F1, 10 classes drawn at random", 2.3),
        ("AUC minus a baseline's, correlation 0.9", 2),
        ("AUC, 400 subjects of 5 rows", 3.2),
        ("AUC, 1,000 against 1,000", 1.8),
        ("error with weights of 1 to 10", 1.2),
    ],
)
def test_margins_stay_near_the_normal_intervals(case, most):
    assert 1 < margins.margin(case, n_seeds=3)["multiple"] <= most
