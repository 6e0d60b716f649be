import dataclasses
import itertools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from skpacbayes import (
    Certificate,
    Evidence,
    JointCertificate,
    Monitor,
    certify_predictions,
    certify_threshold,
    operating_point,
)
from skpacbayes._data.subjects import _hashes
from skpacbayes.risks import (
    ClassError,
    Cost,
    ErrorQuantile,
    Gap,
    GroupError,
    Loss,
    MeanError,
    PredictionError,
    Tolerance,
)

from ..helpers import blobs, people, quick

X, Y = blobs(n_classes=3)[0], np.array(["a", "b", "c"])[blobs(n_classes=3)[1]]
COSTS = [[-1, 1, 4], [2, 0, 2], [9, 1, 0]]
TRUE, SAID = np.tile(["no", "yes"], 200), np.array(["no", "yes"] * 190 + ["yes", "no"] * 10)
GROUPS = np.repeat(["north", "south"], 200)


def of_error(bound):
    return dataclasses.replace(Evidence(0.0, None, 0.0, 1000).certify(), bound=bound)


@pytest.fixture(scope="module")
def joint():
    risks = ["error", ClassError("b"), Cost(COSTS, labels=["c", "a", "b"]), "prediction_error"]
    return quick().fit(X, Y).certify(X, Y, risk=risks)


def test_the_wealth_at_the_bound_averages_one():
    """Summed over every stream, which is all that Ville's inequality needs."""
    mean = 0
    for losses in map(np.array, itertools.product([0.0, 1.0], repeat=7)):
        chance = np.prod(np.where(losses, 0.2, 0.8))
        mean += chance / Monitor(of_error(0.2))._bet(losses)
    np.testing.assert_allclose(mean, 1, rtol=1e-12)


@pytest.mark.parametrize("n_good", [0, 5000])
def test_a_doubled_error_is_caught_within_a_median_of_400_rows(n_good):
    rng, delays = np.random.default_rng(0), []
    for _ in range(100):
        wrong = rng.random(n_good + 2500) < np.repeat([0.04, 0.1], [n_good, 2500])
        delays.append(Monitor(of_error(0.05)).update(wrong, wrong & False).alarm_at - n_good)
    assert 0 < np.quantile(delays, 0.05) < np.median(delays) <= 400


@pytest.mark.parametrize("risk", ["error", "class_error[b]", "cost"])
def test_batches_and_pickling_change_nothing(joint, risk):
    true = np.tile(Y, 2)
    predicted = np.concatenate([Y, np.roll(Y, 1)])
    whole, single = Monitor(joint[risk]).update(true, predicted), Monitor(joint[risk])
    for row, pair in enumerate(zip(true, predicted, strict=True), 1):
        single = pickle.loads(pickle.dumps(single)) if row % 100 == 0 else single.update([], [])
        assert single.update(*pair).alarm == (row >= whole.alarm_at)
    assert len(Y) < single.alarm_at == whole.alarm_at
    assert single.p_value == pytest.approx(whole.p_value)
    assert whole.update(np.tile(Y, 20), np.tile(Y, 20)).alarm


def test_a_class_monitor_counts_its_own_rows_only(joint):
    monitor = Monitor(joint["class_error[b]"]).update(["a", "c"] * 200, ["b"] * 400)
    assert (monitor.alarm, monitor.n_rows, monitor.n_counted, monitor.p_value) == (False, 400, 0, 1)
    with pytest.warns(UserWarning, match="'b' and 'B ' differ"):
        monitor.update(["B "], ["a"])
    with pytest.warns(UserWarning, match="never held 'b'"):
        monitor.update(["bee"] * 99, ["a"] * 99)
    assert monitor.update(["b"] * 100, ["a"] * 100).alarm_at > 500
    assert "100 of 600 rows counted" in repr(monitor)


@pytest.mark.filterwarnings("ignore:y_true holds")
def test_a_cost_monitor_reads_the_matrix_by_its_labels(joint):
    certificate = dataclasses.replace(joint["cost"], bound=4.5)
    alarms = {
        (true, predicted)
        for true, predicted in itertools.product(["a", "b", "c", "new"], "abc")
        if Monitor(certificate).update([true] * 300, [predicted] * 300).alarm
    }
    assert alarms == {("b", "c"), ("new", "a"), ("new", "b"), ("new", "c")}


def test_bad_labels_are_refused_and_leave_no_trace(joint):
    monitor = Monitor(joint["cost"])
    for true, predicted, message in (
        (["a"], ["a", "b"], "1 labels"),
        (["a", None], ["a", "b"], "missing"),
        ([0], [0], "mix strings"),
        (["a"], ["new"], "'new'"),
    ):
        with pytest.raises(ValueError, match=message):
            monitor.update(true, predicted)
    assert (monitor.n_rows, monitor.p_value) == (0, 1)


def test_a_subject_counts_once_with_its_mean_loss_on_the_class():
    X, y, who = people()
    certificate = quick().fit(X, y, subjects=who).certify(X, y, risk=ClassError(1))
    certificate = dataclasses.replace(certificate, bound=0.2)
    # Each of 40 subjects has four rows of the class, one of them missed. Another has none.
    true, predicted = [1, 1, 1, 1, 0] * 40 + [0], [0, 1, 1, 1, 1] * 40 + [1]
    monitor = Monitor(certificate).update(true, predicted, subjects=np.arange(201) // 5)
    assert (monitor.n_rows, monitor.n_counted) == (201, 40)
    assert monitor.p_value == pytest.approx(Monitor(of_error(0.2))._bet(np.full(40, 0.25))[-1])

    monitor.update([1] * 5000, [0] * 5000, subjects=["large"] * 5000)
    assert not monitor.alarm
    for subjects, message in (([40, "new"], "1 of these subjects"), (None, "about subjects")):
        with pytest.raises(ValueError, match=message):
            monitor.update([1, 1], [1, 1], subjects)
    monitor.update([0], [0], subjects=["new"])
    assert monitor.update([1] * 50, [0] * 50, subjects=range(100, 150)).alarm_at == 5252
    with pytest.raises(ValueError, match="takes no subjects"):
        Monitor(of_error(0.1)).update([1], [1], subjects=[1])


def test_what_cannot_be_watched_is_refused(joint):
    file = Path(__file__).parents[1] / "stored" / "format-1" / "joint.json"
    old = JointCertificate.from_dict(json.loads(file.read_text())["certificate"])
    of_class = next(c for name, c in old.items() if name.startswith("class_error"))
    for certificate, message in (
        (old["cost"], "cost matrix"),
        (of_class, "record its class"),
        (certify_predictions(TRUE, SAID, risk="balanced_accuracy"), "not 'balanced_error'"),
        (certify_predictions(TRUE, SAID, risk=Gap(GROUPS)), "not 'error_gap'"),
        (certify_predictions(TRUE, SAID, risk=Loss(np.not_equal, 0, 1, "error")), "one mean"),
        (certify_predictions(TRUE, SAID, baseline=TRUE), "baseline"),
        (certify_predictions(TRUE, SAID, sample_weight=[1] * 400, max_weight=2), "weights"),
    ):
        with pytest.raises(ValueError, match=message):
            Monitor(certificate)
    with pytest.raises(TypeError, match=r"certificate\[name\]"):
        Monitor(joint)
    with pytest.raises(ValueError, match="alpha"):
        Monitor(joint["error"], alpha=5)
    assert Monitor(old["error"]).update([0] * 99, [1] * 99).alarm


def assert_watches(certificate, losses, bound, *batch, **others):
    """The monitor must end where one of the plain error does on these losses."""
    monitor, plain = Monitor(certificate).update(*batch, **others), Monitor(of_error(bound))
    plain._bet(np.asarray(losses, dtype=float))
    assert monitor.n_counted == len(losses)
    np.testing.assert_allclose(monitor._log_wealth, plain._log_wealth)


def test_a_precision_and_a_group_count_their_own_rows():
    joint = certify_predictions(TRUE, SAID, risk=[PredictionError("yes"), GroupError(GROUPS)])
    precision, south, wrong = (
        joint["prediction_error[yes]"],
        joint["group_error[south]"],
        TRUE != SAID,
    )
    assert_watches(precision, wrong[SAID == "yes"], precision.bound, TRUE, SAID)
    assert_watches(south, wrong[200:], south.bound, TRUE, SAID, groups=GROUPS)
    assert (
        Monitor(south).update([], [], groups=[]).update("no", "no", groups="south").n_counted == 1
    )
    with pytest.warns(UserWarning, match="'south' and 'South' differ"):
        Monitor(south).update("no", "no", groups="South")
    with pytest.raises(ValueError, match="as groups="):
        Monitor(south).update(TRUE, SAID)
    with pytest.raises(ValueError, match="takes no groups"):
        Monitor(precision).update(TRUE, SAID, groups=GROUPS)


@pytest.mark.parametrize("later", [[True, False], [True, None], [1.0, np.nan], ["1", "0"]])
def test_a_group_is_known_however_a_batch_types_it(later):
    member = certify_predictions(TRUE, SAID, risk=GroupError(GROUPS == "north"))[
        "group_error[True]"
    ]
    assert Monitor(member).update(["no"] * 2, ["no"] * 2, groups=later).n_counted == 1


@pytest.mark.parametrize("abstain", [-1, "unsure"])
def test_both_risks_of_abstaining(abstain):
    X, y = blobs(1500, gap=1.5)
    scorer = LogisticRegression().fit(X[:300], y[:300])
    options = {"error": 0.1, "abstain": abstain, "holdout": True}
    model, joint = operating_point(scorer, X[300:], y[300:], **options)
    said = model.predict(X)
    silent = np.array([label == abstain for label in said])
    assert 0 < silent.mean() < 1
    for name, losses in (("answered_error", (said != y)[~silent]), ("abstention", silent)):
        assert_watches(joint[name], losses, joint[name].bound, y, said)
        assert Monitor(joint[name]).update(0, abstain).n_rows == 1


def test_a_false_alarm_counts_the_other_classes():
    member = certify_threshold(Y, X[:, 0], recall=0.8, pos_label="a")[1]["false_alarm[a]"]
    said = np.roll(Y, 1)
    assert_watches(member, (said == "a")[Y != "a"], member.bound, Y, said)


def test_the_risks_of_a_regressor():
    y, errors = np.random.default_rng(0).normal(size=(2, 400))
    risks = [ErrorQuantile(0.8), Tolerance(0.5, 0.1), MeanError(2, squared=True)]
    quantile, tolerance, mean = certify_predictions(y, y + errors, risk=risks).values()
    batch, size = (y, y + 2 * errors), np.abs(2 * errors)
    assert_watches(quantile, size > quantile.bound, 0.2, *batch)
    assert_watches(tolerance, size > 0.5 + 0.1 * np.abs(y), tolerance.bound, *batch)
    assert_watches(mean, np.minimum(size, 2) ** 2 / 4, mean.bound / 4, *batch)
    assert Monitor(quantile).update(*batch).alarm
    assert not Monitor(quantile).update(y, y + errors).update(1.5, 1.4).alarm
    with pytest.raises(ValueError, match="missing"):
        Monitor(mean).update([1.0], [np.nan])


def test_a_ratio_with_subjects_is_a_fair_bet_at_its_bound():
    """One subject has 1 flagged row in 4, wrongly; the other has 4, all right. Precision is 0.8."""
    certificate = certify_predictions(TRUE, SAID, risk=PredictionError("yes"), subjects=range(400))
    certificate = dataclasses.replace(certificate, bound=0.2)
    kinds = [(["no"] * 4, ["yes", "no", "no", "no"]), (["yes"] * 4, ["yes"] * 4)]
    wealth = []
    for stream in itertools.product(kinds, repeat=4):
        monitor = Monitor(certificate)
        for who, batch in enumerate(stream):
            monitor.update(*batch, subjects=[who] * 4)
        wealth.append(np.exp(monitor._log_wealth))
    # The mean of each bet is what was staked on it.
    np.testing.assert_allclose(np.mean(wealth, axis=0), 4 / 2504, rtol=1e-12)


def test_labels_that_would_mislead_are_named_or_refused(joint):
    monitor = Monitor(joint["error"]).update(Y, Y)
    before = pickle.dumps(monitor)
    shuffled = pd.Series(Y).sample(frac=1, random_state=0)
    for true, predicted, error, message in (
        (["A", "b"], ["a", "b"], UserWarning, r"y_true holds \['A'\].*'a' and 'A' differ"),
        (["a"], ["A"], ValueError, "y_pred holds 'A'"),
        (["a"], [0.73], ValueError, "not scores or probabilities"),
        (shuffled, pd.Series(Y), ValueError, "another index"),
    ):
        with pytest.raises(error, match=message):
            monitor.update(true, predicted)
        assert pickle.dumps(monitor) == before
    with pytest.warns(UserWarning, match="'other'"):
        assert monitor.update(["other"] * 50, ["a"] * 50).alarm


def test_labels_found_in_one_sample_leave_room_for_a_new_prediction():
    monitor = Monitor(certify_predictions(TRUE, SAID))
    with pytest.warns(UserWarning, match=r"y_pred holds \['maybe'\]"):
        assert monitor.update("yes", "maybe").n_counted == 1
    with pytest.raises(ValueError, match="y_pred holds 'Yes'"):
        monitor.update("yes", "Yes")


def test_a_monitor_without_a_list_of_labels_says_when_it_goes_blind():
    stored = certify_predictions(TRUE, SAID, risk=ClassError("yes")).to_dict()
    old = Certificate.from_dict(stored | {"definition": None, "arithmetic": None})
    monitor = Monitor(old).update(TRUE, SAID).update(["Y"] * 499, ["no"] * 499)
    with pytest.warns(UserWarning, match="not held 'yes' in the last 500 rows"):
        monitor.update("Y", "no")
    rare = Monitor(old).update(["no"] * 999 + ["yes"], ["no"] * 1000)
    assert rare.update(["no"] * 3000, ["no"] * 3000).n_counted == 1


def test_one_subjects_row_and_the_hashes_of_a_stored_monitor():
    monitor = Monitor(certify_predictions(TRUE, SAID, subjects=range(400)))
    assert monitor.update("yes", "yes", subjects="C0042").n_counted == 1
    del monitor._old_subjects, monitor._n_idle_rows
    monitor._seen_subjects.update(_hashes(["00042"]).tolist())
    monitor = pickle.loads(pickle.dumps(monitor))
    for again in ("C0042", "00042", 42):
        with pytest.raises(ValueError, match="earlier update"):
            monitor.update("yes", "yes", subjects=again)
    assert monitor.update("yes", "yes", subjects=43).n_counted == 2


def test_a_monitor_loads_no_torch():
    code = (
        "import sys; import skpacbayes as s;"
        "s.Monitor(s.Evidence(0.1, None, 1, 99).certify()).update(1, 1);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
