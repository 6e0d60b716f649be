import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skpacbayes import (
    Certificate,
    Evidence,
    JointCertificate,
    bounds,
    certify_predictions,
    certify_threshold,
)
from skpacbayes._proof import rules
from skpacbayes.risks import Cost, ErrorQuantile, Gap, MeanError

from ..helpers import blobs, quick
from ..nets.test_storage import STORED

X, Y = blobs(400, gap=2)


@pytest.fixture(scope="module")
def issued():
    """Certificates that use every rule between them."""
    risks = ["error", "f1", "balanced_accuracy", Gap(X[:, 3] > 0), Cost([[-1, 2], [5, 0]])]
    learned, voters = quick().fit(X, Y), quick(prior="random", n_votes=2, max_epochs=20).fit(X, Y)
    joints = [
        learned.certify(X, Y, risk=[*risks, "roc_auc"]),
        voters.certify(X, Y, risk=risks, baseline=LogisticRegression().fit(*blobs(20, seed=1))),
        voters.derandomize(X, Y, risk=risks)[1],
        certify_predictions(X[:, 0], X[:, 1], risk=[ErrorQuantile(), MeanError(3)]),
        certify_predictions(Y, Y, risk=[Gap(Y, "recall")]),
        certify_threshold(Y, X[:, 1], recall=0.8)[1],
        certify_threshold(Y, X[:, 1], precision=0.8)[1],
    ]
    singles = [
        Evidence(0.1, 10**5, 2.0, 500, expected_loss=0.1).certify(n_candidates=3),
        Evidence(0.1, None, 2.0, 500).certify(inequality=bounds.langford_seeger),
    ]
    return [*singles, *(member for joint in joints for member in joint.values())]


def test_every_certificate_verifies_after_json(issued):
    used = {step["rule"] for one in issued for step in rules.steps(one.arithmetic)}
    assert used == set(rules._RULES)
    for certificate in issued:
        stored = json.loads(json.dumps(certificate.to_dict(), allow_nan=False))
        assert stored["format_version"] == 3
        loaded = Certificate.from_dict(stored)
        assert (loaded, hash(loaded)) == (certificate, hash(certificate))
        loaded.verify()


@pytest.mark.parametrize("name", ["bound", "n_samples", "empirical_risk", "kl", "delta"])
def test_an_edit_opens_and_does_not_verify(issued, name):
    for certificate in issued:
        stored = certificate.to_dict()
        edits = {
            "bound": (stored["bound"] + stored["empirical_risk"]) / 2,
            "n_samples": stored["n_samples"] * 10,
            "empirical_risk": (stored["bound"] + stored["empirical_risk"]) / 2,
            "kl": stored["kl"] + 1,
            "delta": stored["delta"] / 7,
        }
        if name == "delta":
            stored["ledger"] = {purpose: share / 7 for purpose, share in stored["ledger"].items()}
        edited = Certificate.from_dict(stored | {name: edits[name]})
        with pytest.raises(ValueError, match="ledger" if name == "delta" else name):
            edited.verify()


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
