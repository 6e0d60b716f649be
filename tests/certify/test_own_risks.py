"""A user's own risk works wherever the library's do."""

import dataclasses
import html
import json
import pickle

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

from skpacbayes import Certificate, Monitor, bounds, certify_predictions, risks
from skpacbayes.plots import BoundDisplay, RiskDisplay

from ..helpers import blobs, quick

matplotlib.use("Agg")


@dataclasses.dataclass(frozen=True)
class Overestimate(risks.Risk):
    by: float = 1
    verb, takes_classes, takes_numbers = "too high", False, True

    def statement(self, sample):
        meaning = f"the share of new predictions that are too high by more than {self.by}"
        return risks.Statement(f"overestimate[{self.by}]", meaning, "restraint")

    def mean(self, sample):
        return risks.Mean(lambda truth, predicted: predicted > truth + self.by)


class Bias(risks.Risk):
    is_share, takes_classes, takes_numbers = False, False, True

    def statement(self, sample):
        return risks.Statement("bias", "the mean signed error, cut at ±3,", range=(-3, 3))

    def mean(self, sample):
        return risks.Mean(lambda y, said: ((said - y).clip(-3, 3) + 3) / 6, low=-3, high=3)


class OneSidedTolerance(risks.Tolerance):
    def mean(self, sample):
        return risks.Mean(lambda truth, predicted: predicted > truth + self.atol)


def signed(y, said):
    return (said - y).clip(-3, 3)


def draw(n, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    return y, y + shift + rng.normal(size=n)


@pytest.mark.parametrize(
    ("risk", "truth", "margin", "other"),
    [
        (Overestimate(), stats.norm.sf(1), 0.03, Overestimate(2)),
        (Bias(), 0, 0.1, Overestimate()),
        (risks.Loss(signed, -3, 3, "<bias>"), 0, 0.1, risks.Loss(signed, -3, 4, "<bias>")),
        (OneSidedTolerance(1), stats.norm.sf(1), 0.03, risks.Tolerance(1)),
    ],
)
def test_it_is_certified_shown_stored_and_monitored(risk, truth, margin, other):
    issued = certify_predictions(*draw(2000), risk=risk)
    certificate = Certificate.from_dict(json.loads(json.dumps(issued.to_dict())))
    certificate.verify()
    assert certificate == issued
    assert truth < certificate.bound < truth + margin
    assert f"{certificate.meaning} is at most" in " ".join(str(certificate).split())
    assert certificate.meaning[1:] in html.unescape(certificate.to_html())
    assert "it agrees" in certificate.to_html()
    assert certificate.risk in BoundDisplay(certificate).plot().ax_.get_title()
    joint = certify_predictions(*draw(2000), risk=[risk, risks.MeanError(3)])
    assert len(RiskDisplay(joint).plot().axes_) == 2
    pyplot.close("all")

    monitor = Monitor(certificate, risk=risk).update(*draw(3000, seed=1))
    assert not monitor.alarm
    assert pickle.loads(pickle.dumps(monitor)).update(*draw(3000, 0.5, seed=2)).alarm
    with pytest.raises(ValueError, match="pass it as risk="):
        Monitor(certificate)
    with pytest.raises(ValueError, match="must be the one that gave"):
        Monitor(certificate, risk=other)


def test_it_takes_subjects_weights_a_baseline_and_groups():
    (y, said), who = draw(2000), np.arange(2000) // 2
    for options in ({"subjects": who}, {"sample_weight": 1 + who % 2, "max_weight": 2}):
        found = certify_predictions(y, said, risk=Bias(), baseline=said + 0.5, **options)
        found.verify()
        assert -0.5 < found.bound < -0.4
    by_side = risks.ByGroup(Overestimate(), y > 0)
    high = certify_predictions(y, said, risk=by_side)["group_overestimate[1][True]"]
    y, said = draw(3000, seed=1)
    for shifted, alarm in ((y <= 0, False), (y > 0, True)):
        assert Monitor(high, risk=by_side).update(y, said + shifted, groups=y > 0).alarm == alarm


def test_a_subclass_of_a_risk_for_each_class_keeps_its_own_loss():
    class Flagged(risks.ClassError):
        def mean(self, sample):
            return dataclasses.replace(super().mean(sample), loss=lambda _, said: said == 1)

    X, y = blobs(400)
    joint = quick().fit(X, y).certify(X, y, risk=Flagged())
    joint.verify()
    assert joint["class_error[0]"].bound < 0.3 < 0.9 < joint["class_error[1]"].bound
    assert not Monitor(joint["class_error[1]"], risk=Flagged()).update(y, y).alarm


def test_a_ratio_is_not_paired_on_one_models_rows():
    class WrongFlags(risks.Risk):
        def statement(self, sample):
            return risks.Statement("wrong_flags", "the share of flags that are wrong")

        def mean(self, sample):
            return risks.Mean(among=lambda _, said: said == 1)

    y = np.arange(1000) % 2
    found = certify_predictions(y, np.ones(1000, int), risk=WrongFlags(), baseline=y)
    lowest = 0  # for the baseline, none of whose flags is wrong
    assert found.bound == pytest.approx(bounds.clopper_pearson(500, 1000, 0.025) - lowest)


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (risks.Mean(signed, low=-3, high=3), "shares of its range"),
        (risks.Mean(lambda y, said: y * np.nan, low=-3, high=3), "returned nan"),
        (risks.Mean(lambda y, said: np.mean(y > said), low=-3, high=3), "for each of 50 rows"),
        (risks.Mean(np.greater), "Give both the same"),
    ],
)
def test_a_loss_that_breaks_its_own_statement_is_refused(mean, message):
    broken = type("Broken", (Bias,), {"mean": lambda self, sample: mean})
    with pytest.raises(ValueError, match=message):
        certify_predictions(*draw(50), risk=broken())


def test_a_range_or_a_loss_that_is_read_from_the_sample_is_refused():
    class ScaledByTheBatch(Overestimate):
        def mean(self, sample):
            return risks.Mean(lambda y, said: abs(said - y) / abs(said - y).max())

    class RangeOfTheSample(Bias):
        def statement(self, sample):
            return risks.Statement("share", "the mean of y", range=(-9, sample.truth.max()))

        def mean(self, sample):
            high = sample.truth.max()
            return risks.Mean(lambda y, _: (y + 9) / (high + 9), low=-9, high=high)

    for risk in (ScaledByTheBatch(), RangeOfTheSample()):
        with pytest.raises(ValueError, match="depends on the other rows"):
            certify_predictions(*draw(50), risk=risk)
    assert "range was taken" in certify_predictions(*draw(50), risk=Bias()).assumptions[-1]


def test_positions_come_from_a_list_and_not_from_the_rows():
    class TooLow(risks.Risk):
        takes_numbers = True

        def statement(self, sample):
            return risks.Statement("too_low", "the share of new rows that are graded too low")

        def mean(self, sample):
            return risks.Mean(lambda truth, predicted: predicted < truth)

    grades = ["poor", "fair", "good"]
    y, said = np.tile(grades[1:], 200), np.tile(["poor", "good"], 200)
    with pytest.raises(ValueError, match="labels="):
        certify_predictions(y, said, risk=TooLow())
    certificate = certify_predictions(y, said, risk=TooLow(), labels=grades)
    assert certificate.empirical_risk == 0.5
    assert not Monitor(certificate, risk=TooLow()).update(y, ["good"] * 400).alarm
