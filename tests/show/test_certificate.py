import dataclasses
import html
import itertools
import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.dummy import DummyClassifier

import skpacbayes
from skpacbayes import Certificate, Evidence, JointCertificate, bounds, certify
from skpacbayes.risks import ClassError, GroupError, PredictionError

from ..helpers import messy, noise, quick

EVIDENCE = Evidence(0.04, 10**6, 3.0, 2000, expected_loss=0.05, majority_error=0.3)


@given(
    st.floats(1e-9, 0.99),
    st.integers(1, 1000),
    st.floats(0, 1000),
    st.sampled_from(["auto", "catoni", "maurer", "langford_seeger", "pinsker"]),
    st.sampled_from([None, 100, 10**6]),
)
def test_any_evidence_gives_a_bound_above_its_loss_and_no_negative_share(
    delta, n_candidates, price, inequality, n_terms
):
    evidence = dataclasses.replace(EVIDENCE, prior_price=price, n_terms=n_terms)
    certificate = evidence.certify(delta, inequality, n_candidates=n_candidates)
    assert min(certificate.ledger.values()) >= 0
    assert 0.04 <= certificate.empirical_risk_upper <= certificate.bound <= 1


@pytest.mark.parametrize(("guess", "winner"), [(0.05, "catoni"), (0.0, "maurer")])
def test_the_bound_can_be_recomputed_from_its_ledger(guess, winner):
    evidence = dataclasses.replace(EVIDENCE, expected_loss=guess, prior_price=math.log(3))
    certificate = evidence.certify(0.1, n_candidates=4)
    own = 0.1 / 4
    q = bounds.kl_inverse(0.04, -math.log(own * 0.02 * 0.05) / 10**6)
    beta = bounds.catoni_beta(guess, 0, 2000, 0.98 * own / 3) / math.sqrt(1 + 1 / 500)
    folded = 0.04 * -math.log(1 - beta / 500) * 500 / beta
    both = {
        "catoni": bounds.catoni(folded, 3, 2000, 0.98 * own / 3, beta),
        "maurer": bounds.maurer(q, 3, 2000, 0.02 * 0.95 * own / 3),
    }
    assert certificate.inequality == winner
    assert certificate.bound == pytest.approx(min(both.values()))
    assert certificate.empirical_risk_upper == pytest.approx(folded if guess else q)
    assert certificate.ledger["inequality: catoni"] == pytest.approx(0.98 * own / 3)


@pytest.mark.parametrize("guess", [0.0, 0.05, 0.4])
@pytest.mark.parametrize(("n", "n_terms"), [(30, 3), (30, 30), (10, 160), (100, 400)])
def test_catoni_covers_the_sample_and_the_draws_at_once(guess, n, n_terms):
    """A share of the rows is hard, and each draw errs on those by `chance`. Q is P."""
    found = [
        Evidence(errors / n_terms, n_terms, 0.0, n, expected_loss=guess).certify(0.3, "catoni")
        for errors in range(n_terms + 1)
    ]
    beta, errors, hard = found[0].beta, np.arange(n_terms + 1), np.arange(n + 1)[:, None]
    losses = np.array([certificate.empirical_risk_upper for certificate in found])
    for hard_rows, chance in itertools.product([0.01, 0.1, 0.5, 1.0], [0.01, 0.5, 0.9]):
        given_sample = (
            stats.binom.pmf(errors, hard * n_terms // n, chance)
            if n_terms >= n
            else stats.binom.pmf(errors, n_terms, chance * hard / n)  # a random row for each term
        )
        chances = stats.binom.pmf(hard[:, 0], n, hard_rows) @ given_sample
        truth = hard_rows * chance
        assert chances[[certificate.bound < truth for certificate in found]].sum() <= 0.3
        # The moment that the proof rests on comes close to 1, so too little slack would show.
        gap = -n * (np.log1p(truth * np.expm1(-beta)) + beta * losses)
        assert (chances * np.exp(gap))[losses < 1].sum() <= 1 + 1e-9


def test_a_users_own_inequality_gets_what_is_left_of_delta():
    calls = []

    def mcallester(q, kl, n, delta):
        calls.append((q, kl, n, delta))
        return q + math.sqrt((kl + math.log(n / delta)) / (2 * (n - 1)))

    certificate = EVIDENCE.certify(0.1, mcallester)
    assert calls == [(certificate.empirical_risk_upper, 3.0, 2000, pytest.approx(0.095))]
    assert certificate.bound == mcallester(*calls[0])
    assert "'mcallester' is a valid bound" in certificate.assumptions[-1]
    with pytest.raises(ValueError, match="returned nan"):
        EVIDENCE.certify(inequality=lambda *_: math.nan)


def test_catoni_needs_a_guess_made_beforehand():
    with pytest.raises(ValueError, match="expected_loss"):
        Evidence(0.04, None, 3.0, 2000).certify(inequality="catoni")


@pytest.mark.parametrize(
    "change",
    [{"mean_loss": 1.2}, {"kl": -1}, {"kl": math.nan}, {"n_terms": 0}, {"prior_price": -1}],
)
def test_bad_evidence_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        dataclasses.replace(EVIDENCE, **change)


def test_a_certificate_is_frozen_and_survives_json():
    certificate = EVIDENCE.certify()
    assert Certificate.from_dict(json.loads(json.dumps(certificate.to_dict()))) == certificate
    assert len({certificate, EVIDENCE.certify()}) == 1
    assert dataclasses.asdict(certificate)["ledger"] == certificate.ledger
    with pytest.raises(dataclasses.FrozenInstanceError):
        certificate.bound = 0
    with pytest.raises(TypeError):
        certificate.ledger["free"] = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade"),
        ({"delta": 0.01}, "sum to"),
        ({"surplus": 1}, "not a whole"),
        ({"bound": 0.01}, "below the risk"),
        ({"bound": -1}, "bound is impossible"),
        ({"bound": 1.5}, "bound is impossible"),
        ({"bound": math.nan}, "bound is impossible"),
        ({"bound": None}, "bound is impossible"),
        ({"rigorous": "false"}, "rigorous is impossible"),
        ({"violations": "A leak."}, "violations is impossible"),
        ({"kl": -3.0}, "kl is impossible"),
        ({"n_samples": 2.5}, "n_samples is impossible"),
        ({"ledger": {"one": 0.1, "other": -0.05}}, "ledger is impossible"),
        ({"costs": [[0, 1]]}, "costs is impossible"),
    ],
)
def test_a_bad_record_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Certificate.from_dict(EVIDENCE.certify().to_dict() | change)


def test_the_wrong_kind_of_record_is_named():
    single = EVIDENCE.certify()
    joint = JointCertificate([single], 0.05).to_dict()
    for reader, values, message in (
        (Certificate, json.dumps(single.to_dict()), "json.loads"),
        (Certificate, joint, "JointCertificate.from_dict"),
        (JointCertificate, single.to_dict(), "not a joint"),
        (JointCertificate, joint | {"delta": "0.05"}, "delta is impossible"),
    ):
        with pytest.raises(ValueError, match=message):
            reader.from_dict(values)


def test_a_bound_below_the_measured_error_opens_at_a_large_delta():
    X, y = noise()
    model = DummyClassifier().fit(X, y)
    certificate = certify(model, X, y, 0.9, holdout=True)
    assert certificate.bound < certificate.empirical_risk
    assert Certificate.from_dict(certificate.to_dict()) == certificate


def test_an_auditor_reads_recall_columns_and_origin():
    X, y = messy()
    X = X.rename(columns={"plan": "<b>plan</b>"})
    risks = [ClassError("yes"), PredictionError("no"), GroupError("<b>plan</b>")]
    joint = quick().fit(X, y).certify(X, y, risk=risks)
    recall = dataclasses.replace(joint["class_error[yes]"], bound=0.078001)
    assert "recall >= 92.19% for 'yes'" in str(recall)
    assert "precision >= " in str(joint)
    assert "grouped by <b>plan</b>" in str(joint)
    page = joint.to_html()
    assert page == JointCertificate.from_dict(json.loads(json.dumps(joint.to_dict()))).to_html()
    assert page.startswith("<!DOCTYPE html>")
    assert not re.search("<b>|<script|src=|href=", page)
    text = html.unescape(page)
    origin = [recall.model_fingerprint, recall.data_fingerprint, skpacbayes.__version__]
    for part in (*recall.assumptions, *joint.ledger, *origin, "recall ≥ ", "<b>plan</b>"):
        assert part in text
    assert "recall ≥ 92.19%" in recall.to_html()


def test_the_report_explains_and_never_rounds_in_its_own_favour():
    text = " ".join(str(dataclasses.replace(EVIDENCE.certify(0.035), bound=0.060001)).split())
    for part in ("error <= 6.01%", "confidence 96.5%", "Predictor", "training error 4.00%",
                 "Monte Carlo slack", "complexity", "independent draws"):  # fmt: skip
        assert part in text
    assert "majority" not in text
    assert "confidence 99.9999999999%" in str(EVIDENCE.certify(1e-20))
    assert "confidence 95.5%" in str(EVIDENCE.certify(0.9 * 0.05))


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"kl": 900}, "prior='learned'"),
        ({"mean_loss": 0.29}, "informative"),
        ({"n_samples": 12, "kl": 0}, "more rows"),
    ],
)
def test_the_report_says_when_guessing_would_do_as_well(change, advice):
    text = " ".join(str(dataclasses.replace(EVIDENCE, **change).certify()).split())
    assert "no better than guessing the majority class" in text
    assert advice in text
