import pickle

import pytest

from skpacbayes import Evidence, matches

from ..helpers import messy, quick


def test_fingerprints_tell_the_model_and_the_data():
    X, y = messy()
    clf = quick().fit(X, y)
    model, joint = clf.derandomize(X, y, risk="class_error")
    for owner, certificate in ((model, joint), (clf, clf.certify(X, y))):
        owner.predict(X)
        assert matches(
            certificate, pickle.loads(pickle.dumps(owner)), X[::-1].convert_dtypes(), list(y[::-1])
        )
        assert not matches(certificate, X=X.assign(income=X.income * (1 + 1e-12)), y=y)
        assert not matches(certificate, X=X.assign(city=X.city.str.lower()), y=y)
        assert not matches(certificate, X=X, y=y[::-1])
        assert not matches(certificate, X=X[1:], y=y[1:])
    assert not matches(joint, clf)
    assert not matches(clf.certify(X, y), quick(random_state=1).fit(X, y))
    assert not matches(Evidence(0.1, None, 1, 100).certify(), model)
    for array in (
        model[-1].coefs_[1],
        model[0].named_transformers_["numbers"].named_steps["scale"].mean_,
    ):
        saved, array.flat[0] = array.flat[0], 0.123
        assert not matches(joint, model)
        array.flat[0] = saved
        assert matches(joint, model)
    with pytest.raises(ValueError, match="both X and y"):
        matches(joint, X=X)
