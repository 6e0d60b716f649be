import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from skpacbayes import Certificate, Monitor, certify_mean, certify_predictions, risks

RNG = np.random.default_rng(0)
GRADES = RNG.choice([1, 2, 3, 4, 5], 600, p=[0.1, 0.1, 0.3, 0.3, 0.2])
OLD = np.maximum(1, GRADES - RNG.integers(2, size=600))
ROWS, SCALE = np.arange(600), {"low": 1, "high": 5}
EXTRAS = [{}, {"subjects": ROWS // 3}, {"sample_weight": 1 + ROWS % 2, "max_weight": 2}]


def test_passes_get_clopper_and_pearsons_limits():
    passed = ROWS % 20 > 0
    exact = stats.binomtest(570, 600).proportion_ci(0.95)
    found = certify_mean(passed, two_sided=True)
    assert (found.at_least, found.at_most) == pytest.approx(exact)
    assert certify_mean(passed, 0.025).at_least == pytest.approx(exact.low)
    assert certify_mean(passed & False).at_least == 0


@pytest.mark.parametrize("extras", EXTRAS)
@pytest.mark.parametrize("baseline", [None, OLD])
def test_a_score_gets_the_bound_of_its_shortfall(extras, baseline):
    found = certify_mean(GRADES, baseline=baseline, **SCALE, **extras)
    loss = risks.Loss(lambda _, score: 5 - score, 0, 4)
    expected = certify_predictions(0 * GRADES, GRADES, risk=loss, baseline=baseline, **extras).bound
    assert found.at_least == pytest.approx(5 - expected if baseline is None else -expected)
    Certificate.from_dict(found.to_dict()).verify()


def test_the_floor_is_false_no_more_often_than_delta():
    """Each of ten items scores 5 with some chance, and otherwise 3."""
    floors = [certify_mean([5] * k + [3] * (10 - k), 0.3, **SCALE).at_least for k in range(11)]
    chances = np.linspace(0, 1, 101)[:, None]
    is_false = np.array(floors) > 3 + 2 * chances
    assert 0 < (stats.binom.pmf(range(11), 10, chances) * is_false).sum(1).max() <= 0.3


def test_the_words_are_about_a_score():
    found = certify_mean(GRADES, **SCALE)
    floor = f"{np.floor(1000 * found.at_least) / 1000:.3f}"
    assert str(found).startswith(f"Certificate: mean score >= {floor}, with")
    assert f"the mean score is at least {floor}." in " ".join(str(found).split())
    assert found.observed == f"a mean score of {GRADES.mean():.4g}, on 600 rows"
    assert "gain over the baseline >= 0." in str(certify_mean(GRADES, baseline=OLD, **SCALE))
    assert "does not prove" in " ".join(str(certify_mean(OLD, baseline=GRADES, **SCALE)).split())
    worse = certify_mean(OLD, baseline=GRADES, two_sided=True, **SCALE)
    assert "proves the system worse" in " ".join(str(worse).split())


def test_each_group_gets_a_certificate():
    topics = pd.Categorical.from_codes(ROWS % 2, ["law", "sums", "verse"])
    joint = certify_mean(GRADES, 0.06, groups=topics, **SCALE)
    joint.verify()
    assert joint["shortfall[law]"].at_least == pytest.approx(
        certify_mean(GRADES[::2], 0.02, **SCALE).at_least
    )
    assert joint["shortfall[verse]"].at_least == 1
    assert Monitor(joint["shortfall[sums]"]).update(OLD, groups=topics).n_counted == 300


def test_groups_that_vary_within_a_subject_need_a_list():
    options = {"groups": ROWS % 3, "subjects": ROWS // 3, **SCALE}
    with pytest.raises(ValueError, match="categories="):
        certify_mean(GRADES, **options)
    assert certify_mean(GRADES, categories=[0, 1, 2], **options)["shortfall[2]"].n_samples == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "outside the range from low=0 to high=1"),
        ({"baseline": OLD - 1, **SCALE}, "A score is 0, outside"),
        ({"baseline": OLD[1:], **SCALE}, "599 values for 600 rows"),
        ({"low": 5, "high": 1}, "low the lower"),
        ({"categories": [1], **SCALE}, "groups="),
        ({"baseline": 3, **SCALE}, "baseline needs one value for each row"),
        ({"high": None}, "finite numbers"),
        ({"two_sided": "yes", **SCALE}, "True or False"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        certify_mean(GRADES, **options)


def test_a_score_in_float32_may_be_at_its_limit():
    found = certify_mean(np.float32([0.1, 0.3] * 50), low=0.1, high=0.3)
    assert found.empirical_risk == pytest.approx(0.1)


def test_a_monitor_takes_the_scores_alone():
    monitor = Monitor(certify_mean(GRADES, **SCALE))
    assert not monitor.update(GRADES).alarm
    for bad, message in (((GRADES, GRADES), "scores alone"), (([6],), "outside the range")):
        with pytest.raises(ValueError, match=message):
            monitor.update(*bad)
    assert monitor.update(OLD).alarm


def test_published_outputs_are_read_as_scikit_learn_reads_them(shared_data):
    hpc = pd.read_csv(shared_data / "predictions" / "hpc.csv")
    scores, labels = hpc[["VF", "F", "M", "L"]], sorted(set(hpc["obs"]))
    risk = ["prediction_error", risks.TopK(2), "brier"]
    found = certify_predictions(hpc["obs"], hpc["pred"], y_score=scores, risk=risk)
    *errors, missed, brier = (one.empirical_risk for one in found.values())
    assert 1 - np.mean(errors) == pytest.approx(0.631, abs=5e-4)
    assert 1 - missed == pytest.approx(metrics.top_k_accuracy_score(hpc["obs"], scores[labels]))
    macro = certify_predictions(hpc["obs"], hpc["pred"], risk="f1_macro").empirical_risk
    assert 1 - macro == pytest.approx(metrics.f1_score(hpc["obs"], hpc["pred"], average="macro"))
    wrong = scores[labels].to_numpy() - pd.get_dummies(hpc["obs"])[labels].to_numpy()
    assert brier == pytest.approx((wrong**2).sum(1).mean())
