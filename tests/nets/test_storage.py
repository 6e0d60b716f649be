import copy
import dataclasses
import json
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
import skops.io

from skpacbayes import Certificate, JointCertificate, PACBayesMLPClassifier, certify, matches, risks
from skpacbayes._nets import storage
from skpacbayes._nets.fitted.predictor import MLPPredictor

from ..helpers import blobs, messy, quick

STORED = Path(__file__).parents[1] / "stored"


pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def through_joblib(value, folder):
    joblib.dump(value, folder / "model")
    return joblib.load(folder / "model", mmap_mode="r")


def through_skops(value, _):
    content = skops.io.dumps(value)
    untrusted = skops.io.get_untrusted_types(data=content)
    assert untrusted == [f"{type(value).__module__}.{type(value).__name__}"]
    return skops.io.loads(content, trusted=untrusted)


STORES = [
    lambda value, _: pickle.loads(pickle.dumps(value)),
    lambda value, _: copy.deepcopy(value),
    through_joblib,
    through_skops,
]


def stored(name):
    """These files are never regenerated: they stand for what users have stored."""
    case = json.loads((STORED / f"{name}.json").read_text())
    if case.get("scikit-learn", sklearn.__version__) != sklearn.__version__:
        pytest.skip(f"holds objects of scikit-learn {case['scikit-learn']}")
    return pickle.loads((STORED / f"{name}.pickle").read_bytes()), case


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("data", "prior"), [(messy, "learned"), (blobs, "random")])
def test_models_and_certificates_survive(store, data, prior, tmp_path):
    X, y = data()
    clf = quick(prior=prior).fit(X, y)
    for certificate in (clf.certify(X, y, risk="class_error"), clf.certify(X, y)):
        assert store(certificate, tmp_path) == certificate
    loaded = store(clf, tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(X), clf.predict_proba(X))
    assert loaded.certify(X, y) == certificate


def test_a_model_holds_plain_arrays_so_one_from_a_gpu_opens_anywhere():
    X, y = messy()
    clf = quick().fit(X, y)
    expected = clf.certify(X, y)
    content = pickle.dumps(clf.set_params(device="cuda"))
    words = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    assert {word for word in words if word.startswith(("torch", "skpacbayes"))} == {
        "skpacbayes._nets.mlp_estimators"
    }
    assert pickle.loads(content).certify(X, y).bound == pytest.approx(expected.bound, abs=0.005)


def test_a_later_format_is_refused():
    state = quick().fit(*blobs()).__getstate__() | {"_format_version": 99}
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        PACBayesMLPClassifier().__setstate__(state)


@pytest.mark.parametrize("name", ["learned", "random", "gaussian", "sparse"])
def test_format_1_still_opens(name):
    clf, case = stored(f"format-1/{name}")
    X, y = case["X"], case["y"]
    np.testing.assert_allclose(clf.predict_proba(X), case["probabilities"], atol=1e-6)
    certificate = Certificate.from_dict(case["certificate"])
    assert case["certificate"].items() <= certificate.to_dict().items()
    assert JointCertificate.from_dict(case["joint"]).to_dict() == case["joint"]
    assert matches(certificate, clf, X, y)
    # The measurements must stay. A later release may prove more from them.
    fresh = clf.certify(X, y)
    assert (fresh.kl, fresh.n_samples) == (pytest.approx(certificate.kl), certificate.n_samples)
    assert fresh.empirical_risk == pytest.approx(certificate.empirical_risk, abs=0.01)
    assert fresh.empirical_risk < fresh.bound < certificate.bound + 0.01


def test_a_stored_export_still_matches_its_certificate():
    model, case = stored("format-1/export")
    X, y = pd.DataFrame(case["X"]), case["y"]
    np.testing.assert_allclose(model.predict_proba(X), case["probabilities"], atol=1e-9)
    assert matches(Certificate.from_dict(case["certificate"]), model, X, y)
    with pytest.raises(ValueError, match="fresh sample"):
        certify(model, X, y, holdout=True)


def test_a_stored_search_is_still_scored_and_paid_for():
    search, case = stored("format-1/search")
    X, y, certificate = case["X"], case["y"], Certificate.from_dict(case["certificate"])
    np.testing.assert_allclose(search.predict_proba(X), case["probabilities"], atol=1e-6)
    assert matches(certificate, search, X, y)
    assert certify(search, X, y).ledger == pytest.approx(certificate.ledger)
    assert -1 < search.score(X, y) < 0


def test_a_stored_joint_certificate_reads_and_prints_as_it_did():
    objects, case = stored("format-1/joint")
    joint = JointCertificate.from_dict(case["certificate"])
    assert objects["joint"] == joint
    assert objects["single"] == joint["cost"]
    assert joint.to_dict() == case["certificate"]
    assert str(joint) == case["printed"]
    assert {name: str(member) for name, member in joint.items()} == case["printed_members"]
    assert objects["evidence"].certify().model_fingerprint == joint["error"].model_fingerprint


@pytest.mark.parametrize("name", ["chosen", "random", "module"])
def test_format_2_still_opens(name):
    clf, case = stored(f"format-2/{name}")
    X, y = case["X"], case["y"]
    np.testing.assert_allclose(clf.predict_proba(X), case["probabilities"], atol=1e-5)
    joint = JointCertificate.from_dict(case["certificate"])
    assert joint.to_dict() == case["certificate"]
    assert matches(joint, clf, X, y)
    fresh, old = clf.certify(X, y, risk=["error", "class_error"])["error"], joint["error"]
    assert (fresh.n_samples, fresh.unit, fresh.settings) == (old.n_samples, old.unit, old.settings)
    assert fresh.bound == pytest.approx(old.bound, abs=0.01)


def test_a_stored_operating_point_still_predicts_and_knows_its_rows():
    model, case = stored("format-2/operating-point")
    X, y = pd.DataFrame(case["X"]), case["y"]
    assert model.predict(X).tolist() == case["predictions"]
    assert matches(JointCertificate.from_dict(case["certificate"]), model, X, y)
    with pytest.raises(ValueError, match="fresh sample"):
        certify(model, X[9:], y[9:], holdout=True)


@pytest.mark.parametrize("folder", ["format-2", "format-3", "format-4"])
def test_a_stored_monitor_goes_on_where_it_stopped(folder):
    monitor, case = stored(f"{folder}/monitor")
    assert monitor.certificate == Certificate.from_dict(case["certificate"])
    assert monitor.update(case["y_true"], case["y_pred"]).alarm_at == case["alarm_at"]


@pytest.mark.parametrize("name", ["chosen", "random", "module", "regressor", "random-regressor"])
def test_format_3_still_opens(name):
    model, case = stored(f"format-3/{name}")
    X, y = case["X"], case["y"]
    np.testing.assert_allclose(model.predict(X), case["predictions"], rtol=1e-6)
    old = Certificate.from_dict(case["certificate"])
    assert old.to_dict() == case["certificate"]
    old.verify()
    assert matches(old, model, X, y)
    fresh = model.certify(X, y, risk=risks.Tolerance(15) if name == "random-regressor" else None)
    assert (fresh.n_samples, fresh.bound) == (old.n_samples, pytest.approx(old.bound, rel=1e-4))


@pytest.mark.parametrize("name", ["export", "interval"])
def test_a_stored_regression_model_still_predicts_and_knows_its_rows(name):
    model, case = stored(f"format-3/{name}")
    X, y = np.array(case["X"]), np.array(case["y"])
    np.testing.assert_allclose(model.predict(X), case["predictions"], rtol=1e-9)
    assert matches(Certificate.from_dict(case["certificate"]), model, X, y)
    with pytest.raises(ValueError, match="fresh sample"):
        certify(model, X[9:], y[9:], holdout=True)


@pytest.mark.parametrize(("folder", "count"), [("format-3", 7), ("format-4", 8)])
def test_stored_certificates_of_every_kind_of_risk_still_verify(folder, count):
    certificates, case = stored(f"{folder}/predictions")
    assert len(certificates) == count
    for certificate, values in zip(certificates, case["certificates"], strict=True):
        assert type(certificate).from_dict(values) == certificate
        assert certificate.to_dict() == values
        certificate.verify()


def test_a_new_field_changes_no_stored_fingerprint_until_it_is_used(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Later(MLPPredictor):
        offset: float = 0.0

    monkeypatch.setitem(storage._RECORDS, "predictor", Later)
    monkeypatch.setitem(storage._NAMES, Later, "predictor")
    clf, case = stored("format-1/learned")
    certificate = Certificate.from_dict(case["certificate"])
    assert type(clf._model.predictor) is Later
    assert matches(certificate, clf)
    moved = dataclasses.replace(clf._model.predictor, offset=0.5)
    clf._model = dataclasses.replace(clf._model, predictor=moved)
    assert not matches(certificate, clf)


MODELS = [
    *(f"format-1/{name}" for name in ("learned", "random", "gaussian", "sparse")),
    *(f"format-{version}/{name}" for version in (2, 3) for name in ("chosen", "random", "module")),
    *(f"format-3/{name}" for name in ("regressor", "random-regressor")),
]


@pytest.mark.parametrize("name", MODELS)
def test_an_older_model_forgets_its_rows_and_certifies_the_same_after_saving(name):
    model, case = stored(name)
    X, y = np.array(case["X"]), np.array(case["y"])
    content = pickle.dumps(model)
    assert not any(word in content for word in (b"sketches", b"cell_hashes", b"targets"))
    risk = risks.Tolerance(15) if "regressor" in name else None
    first, again = (one.certify(X, y, risk=risk) for one in (model, pickle.loads(content)))
    assert first == again
    new_subjects = np.arange(10**6, 10**6 + len(y) - 9) if first.unit else None
    with pytest.raises(ValueError, match="needs a fresh sample"):
        pickle.loads(content).certify(X[9:], y[9:], holdout=True, subjects=new_subjects)


def test_a_stored_encoder_still_reads_arrows_nanoseconds_as_integers():
    clf, case = stored("format-3/arrow-times")
    times = pa.array(np.multiply(case["days"], 86400 * 10**9)).cast(pa.timestamp("ns"))
    X = pa.table({"at": times, "site": case["site"]})
    assert clf.predict(X).tolist() == case["predictions"]
    assert clf.certify(X, case["y"]).bound == pytest.approx(case["certificate"]["bound"])


@pytest.mark.parametrize(
    "name", ["prior", "posterior", "random", "module", "regressor", "cross-validation"]
)
def test_format_4_still_opens(name):
    model, case = stored(f"format-4/{name}")
    X, y = np.array(case["X"]), np.array(case["y"])
    np.testing.assert_allclose(model.predict(X), case["predictions"], rtol=1e-6)
    old = Certificate.from_dict(case["certificate"])
    assert old.to_dict() == case["certificate"]
    old.verify()
    assert matches(old, model, X, y)
    fresh = pickle.loads(pickle.dumps(model)).certify(X, y)
    assert (fresh.n_samples, fresh.bound) == (old.n_samples, pytest.approx(old.bound, rel=0.02))
    assert fresh.ledger == pytest.approx(old.ledger)
    new_subjects = np.arange(1000, 1111) if old.unit else None
    with pytest.raises(ValueError, match="needs a fresh sample"):
        certify(model, X[9:], y[9:], holdout=True, subjects=new_subjects)


def test_a_stored_export_knows_its_rows_and_its_subjects():
    model, case = stored("format-4/export")
    X, y = np.array(case["X"]), np.array(case["y"])
    assert model.predict(X).tolist() == case["predictions"]
    assert matches(Certificate.from_dict(case["certificate"]), model, X, y)
    with pytest.raises(ValueError, match="from the training set"):
        certify(model, X[9:], y[9:], holdout=True, subjects=np.arange(1000, 1111))
    with pytest.raises(ValueError, match="the very IDs"):
        certify(model, *blobs(120, seed=1), holdout=True, subjects=case["subjects"])
