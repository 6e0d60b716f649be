"""The new risks, against scikit-learn's metrics, SciPy, and populations whose risks are known."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from skpacbayes import bounds, certify_predictions
from skpacbayes._proof.metrics import MacroF1
from skpacbayes.risks import F1, BalancedError, Cost, Gap, Loss, RocAuc

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=900)
SAID, OTHER = (
    np.where(RNG.random(900) < rate, RNG.integers(3, size=900), Y) for rate in (0.2, 0.4)
)
SCORES = (RNG.normal(size=900) + 1.5 * (Y == 1)).round(1)
GROUPS, WEIGHTS = RNG.choice(["a", "b", "c"], 900), RNG.uniform(1, 10, 900)
EQUAL = {"sample_weight": np.ones(900), "max_weight": 1}


def binomial_limit(errors, n, delta):
    return stats.beta.isf(delta, errors + 1, n - errors)


@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS, "max_weight": 10}])
@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "f1", "recall", "precision"])
def test_scikit_learns_names_measure_its_metrics(name, weights):
    y, said = (Y == 1) * 1, (SAID == 1) * 1
    score = getattr(metrics, f"{name}_score")(y, said, sample_weight=weights.get("sample_weight"))
    found = certify_predictions(y, said, risk=name, **weights)
    assert 1 - found.empirical_risk == pytest.approx(score)
    assert score - 0.06 < found.at_least < score
    assert found.at_least == 1 - found.bound


def test_auc_is_scikit_learns_with_ties_and_for_either_class():
    auc = metrics.roc_auc_score(Y == 1, SCORES)
    for found in (
        certify_predictions(Y == 1, y_score=SCORES, risk="roc_auc"),
        certify_predictions(Y, y_score=SCORES, risk=RocAuc(1)),
        certify_predictions(Y, y_score=np.c_[-SCORES, SCORES, -SCORES], risk=RocAuc(1)),
        certify_predictions(Y != 1, y_score=SCORES, risk=RocAuc(False)),
    ):
        assert 1 - found.empirical_risk == pytest.approx(auc)
        assert auc - 0.06 < found.at_least < auc


def test_f1_is_a_binomial_limit_on_the_true_or_predicted_positives():
    counted = (Y == 2) | (SAID == 2)
    jaccard = 1 - binomial_limit((Y != SAID)[counted].sum(), counted.sum(), 0.05)
    found = certify_predictions(Y, SAID, risk=F1(2))
    assert found.at_least == pytest.approx(2 * jaccard / (1 + jaccard))


@pytest.mark.parametrize("ratio", [False, True])
def test_a_gap_is_within_two_limits_for_any_number_of_groups(ratio):
    def gap(high, low):
        return 1 - low / high if ratio else high - low

    said = SAID == 1
    counts = {
        g: (said[(g == GROUPS) & (Y == 1)].sum(), ((g == GROUPS) & (Y == 1)).sum()) for g in "abc"
    }
    high = {g: binomial_limit(k, n, 0.025) for g, (k, n) in counts.items()}
    low = {g: 1 - binomial_limit(n - k, n, 0.025) for g, (k, n) in counts.items()}
    widest = max(gap(high[g], low[h]) for g in high for h in low if g != h)
    risk, rates = Gap(GROUPS, "recall", ratio=ratio), [k / n for k, n in counts.values()]
    apart = certify_predictions(Y, SAID, risk=risk, **EQUAL)
    paired = certify_predictions(Y, SAID, risk=risk)
    assert apart.bound == pytest.approx(widest)
    assert paired.empirical_risk + 0.05 < paired.bound < widest - 0.04
    for found in (apart, paired):
        assert found.empirical_risk == pytest.approx(gap(max(rates), min(rates)))
        assert found.at_least == (1 - found.bound if ratio else None)
        assert "['a', 'b', 'c']" in found.meaning
        found.verify()


def test_no_message_or_meaning_names_hundreds_of_classes_or_groups():
    y = np.arange(3000) % 300
    shares = dict.fromkeys(range(300), 1 / 300)
    for risk in (BalancedError(), BalancedError(shares), MacroF1(), Gap(y)):
        found = certify_predictions(y, y, risk=risk)
        assert "280 more" in found.meaning
        assert len(found.meaning + found.observed) < 1100
        found.verify()
    for given in ({"risk": BalancedError({0: 1})}, {"risk": RocAuc(), "y_score": y}):
        with pytest.raises(ValueError, match="more") as refusal:
            certify_predictions(y, y, **given)
        assert len(str(refusal.value)) < 300


def test_with_subjects_a_list_that_the_rows_show_is_refused():
    who = np.arange(900) // 3
    for risk in (Gap(GROUPS), BalancedError(), MacroF1()):
        with pytest.raises(ValueError, match="List all that can occur"):
            certify_predictions(Y, SAID, risk=risk, subjects=who)
    with pytest.raises(ValueError, match="List all that can occur"):
        certify_predictions(Y, SAID, risk=MacroF1(), sample_weight=WEIGHTS, max_weight=10)
    found = certify_predictions(Y, SAID, risk=Gap(who % 2), subjects=who)
    assert "of 150 subjects in '0'" in found.observed


@pytest.mark.filterwarnings("ignore:y_pred holds")
def test_macro_f1_is_scikit_learns_also_with_a_label_that_is_never_true():
    for said in (SAID, np.where(np.arange(900) < 3, 7, SAID)):
        found = certify_predictions(Y, said, risk=MacroF1())
        score = metrics.f1_score(Y, said, average="macro")
        assert 1 - found.empirical_risk == pytest.approx(score)
        assert score - 0.05 < found.at_least < score
        found.verify()


def test_with_subjects_each_one_has_the_same_weight_in_the_auc():
    who = np.random.default_rng(0).integers(200, size=900)
    found, shuffled = (
        certify_predictions(Y[rows] == 1, y_score=SCORES[rows], risk="roc_auc", subjects=ids[rows])
        for rows, ids in ((slice(None), who), (np.argsort(WEIGHTS), -who))
    )
    auc = metrics.roc_auc_score(Y == 1, SCORES, sample_weight=1 / np.bincount(who)[who])
    assert 1 - found.empirical_risk == pytest.approx(auc)
    assert auc - 0.12 < found.at_least < auc
    assert (found.n_samples, found.arithmetic) == (len(set(who)), shuffled.arithmetic)
    found.verify()


def test_a_paired_auc_proves_that_finer_scores_are_better():
    rng = np.random.default_rng(1)
    y = rng.random(4000) < 0.4
    fine = rng.normal(size=4000) + y
    coarse = 1.0 * (fine > 0) + (fine > 1)
    found, shuffled = (
        certify_predictions(
            y[rows], y_score=fine[rows], baseline_score=coarse[rows], risk="roc_auc"
        )
        for rows in (slice(None), rng.permutation(4000))
    )
    gain = metrics.roc_auc_score(y, fine) - metrics.roc_auc_score(y, coarse)
    assert found.empirical_risk == pytest.approx(-gain)
    assert -gain < found.bound < -gain / 2
    assert found.arithmetic == shuffled.arithmetic
    found.verify()


def test_a_listed_class_or_group_without_rows_may_have_any_rate():
    assert certify_predictions(Y, Y, risk=Gap(Y == 1, "recall")).bound > 0.98
    shares = {0: 0.2, 1: 0.2, 2: 0.3, 3: 0.3}
    assert 0.3 < certify_predictions(Y, Y, risk=BalancedError(shares)).bound < 0.32


@pytest.mark.parametrize("risk", [BalancedError(), MacroF1()])
def test_a_perfect_models_lower_limit_is_not_below_zero(risk):
    found = certify_predictions(Y, Y, risk=risk, labels=[0, 1, 2], two_sided=True, **EQUAL)
    assert found.lower_bound == 0


def test_a_tiny_group_beside_a_large_one_keeps_two_limits():
    y, said = np.zeros(2003, int), np.r_[0, 0, 0, np.arange(2000) % 2]
    found = certify_predictions(y, said, risk=Gap(np.arange(2003) < 3), labels=[0, 1])
    assert found.bound == pytest.approx(binomial_limit(1000, 2000, 0.025))


def test_shares_give_the_error_at_other_prevalences():
    shares = {0: 0.7, 1: 0.3, 2: 0}
    found = certify_predictions(Y, SAID, risk=BalancedError(shares))
    expected = sum(share * (SAID[label == Y] != label).mean() for label, share in shares.items())
    assert found.empirical_risk == pytest.approx(expected)


def test_a_baseline_is_paired_row_by_row():
    paired = certify_predictions(Y, SAID, baseline=OTHER)
    differences = 1.0 * (SAID != Y) - (OTHER != Y)
    assert paired.bound == pytest.approx(2 * bounds.gaffke((differences + 1) / 2, 0.05) - 1)
    assert (paired.bound < 0, paired.at_least) == (True, None)

    gain = np.subtract(*(metrics.f1_score(Y == 1, said == 1) for said in (SAID, OTHER)))
    given = {"baseline": OTHER, "risk": F1(1)}
    paired = certify_predictions(Y, SAID, **given)
    apart = certify_predictions(Y, SAID, **EQUAL, **given)
    assert paired.empirical_risk == pytest.approx(-gain) == apart.empirical_risk
    assert -gain < paired.bound < apart.bound - 0.02
    paired.verify()


def test_equal_weights_change_nothing_and_a_higher_ceiling_costs():
    def bound(**weights):
        return certify_predictions(Y, SAID, **weights).bound

    assert bound(sample_weight=np.full(900, 7), max_weight=7) == bound()
    assert bound(sample_weight=np.full(900, 7), max_weight=700) > bound() + 0.05


def test_a_users_loss_gets_the_labels_themselves_and_keeps_its_units():
    names, matrix = np.array(["x", "y", "z"]), np.array([[0, 1, 4], [2, 0, 1], [-1, 3, 0]])

    def cost(true, said):
        return matrix[np.searchsorted(names, true), np.searchsorted(names, said)]

    own = certify_predictions(names[Y], names[SAID], risk=Loss(cost, -1, 4))
    assert own.bound == certify_predictions(names[Y], names[SAID], risk=Cost(matrix)).bound
    assert own.empirical_risk == pytest.approx(matrix[Y, SAID].mean())


def test_a_loss_on_scores():
    chances = 1 / (1 + np.exp(-SCORES))
    brier = Loss(lambda y, p: (p - y) ** 2, 0, 1, scores=True)
    found = certify_predictions((Y == 1) * 1, y_score=chances, risk=brier)
    assert found.bound == pytest.approx(bounds.gaffke((chances - (Y == 1)) ** 2, 0.05))


# Eight kinds of row: the truth, two models' labels, a group and a weight.
KINDS = np.array([[y, a, b, (y + a + b) % 2, 1 + 4 * (y != a)] for y, a, b in np.ndindex(2, 2, 2)])
CHANCES = np.array([0.45, 0.1, 0.05, 0.05, 0.04, 0.06, 0.05, 0.2])


def true_risk(name, said, weights):
    y, _, _, groups, _ = KINDS.T
    if name == "gap":
        return np.ptp([np.average(said != y, weights=weights * (groups == g)) for g in (0, 1)])
    return 1 - getattr(metrics, f"{name}_score")(y, said, sample_weight=weights)


@pytest.mark.parametrize("extra", ["", "baseline", "weights", "subjects"])
@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "f1", "gap"])
def test_a_known_risk_is_covered(name, extra):
    rng, chances = np.random.default_rng(1), CHANCES * (KINDS[:, 4] if extra == "weights" else 1)
    truth = true_risk(name, KINDS[:, 1], chances)
    truth -= true_risk(name, KINDS[:, 2], chances) if extra == "baseline" else 0
    found = []
    for _ in range(40):
        who = np.arange(150).repeat(4 if extra == "subjects" else 1)
        y, said, other, groups, weights = KINDS[rng.choice(8, 150, p=CHANCES)[who]].T
        given = {
            "baseline": {"baseline": other},
            "weights": {"sample_weight": weights, "max_weight": 5},
            "subjects": {"subjects": who},
        }.get(extra, {})
        risk = Gap(groups) if name == "gap" else name
        found.append(certify_predictions(y, said, 0.2, risk=risk, **given).bound)
    assert np.mean(np.array(found) < truth) <= 0.35  # δ, and 2.4 standard errors
    assert np.median(found) < truth + (0.4 if name == "gap" else 0.25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {"risk": "roc_auc", "y_score": SCORES}, "say for which"),
        (lambda: {"risk": RocAuc(1), "y_score": SCORES, **EQUAL}, "No bound on an AUC"),
        (lambda: {"risk": Gap(GROUPS, ratio="yes")}, "True or False"),
        (lambda: {"risk": RocAuc(1)}, "needs y_score"),
        (lambda: {"risk": F1("yes")}, "not among"),
        (lambda: {"risk": Gap(np.zeros(900))}, "at least two groups"),
        (lambda: {"risk": Gap("sex")}, "no X here"),
        (lambda: {"risk": Gap(GROUPS, "parity")}, "rate must be"),
        (lambda: {"risk": BalancedError({0: 0.5, 1: 0.5})}, r"no share for \[2\]"),
        (lambda: {"risk": BalancedError({0: 50, 1: 25, 2: 25})}, "sum to 1"),
        (lambda: {"risk": Loss(lambda y, p: abs(y - p), 0, 1)}, "outside its range"),
        (lambda: {"risk": Loss(metrics.zero_one_loss, 0, 1)}, "not their mean"),
        (lambda: {"risk": Loss(lambda y, p: np.cumsum(y) % 2, 0, 1)}, "other rows"),
        (lambda: {"sample_weight": WEIGHTS}, "go together"),
        (lambda: {"sample_weight": WEIGHTS, "max_weight": 9}, "must be from 0 to"),
        (lambda: {"risk": [F1(1), RocAuc(1)], "y_score": SCORES, "baseline": Y}, "baseline_score"),
    ],
)
def test_what_has_no_proof_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        certify_predictions(Y, SAID, **arguments())
