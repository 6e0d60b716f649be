import json

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from skpacbayes import Certificate

from ..helpers import blobs, quick

X, Y = blobs()


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_the_recorded_seed_repeats_the_run(random_state):
    certificate = quick(random_state=random_state).fit(X, Y).certify(X, Y)
    seed = json.loads(json.dumps(certificate.to_dict()))["settings"]["random_state"]
    assert quick(random_state=seed).fit(X, Y).certify(X, Y) == certificate
    assert f"<td>random_state</td><td>{seed}</td>" in certificate.to_html()


def test_settings_are_those_of_the_fit_and_name_no_address():
    def fit():
        step = FunctionTransformer(lambda X: X / 2)
        return quick(preprocessor=step, max_epochs=np.int64(3), hidden_layer_sizes=np.array([8]))

    first, second = fit().fit(X, Y), fit().fit(X, Y).set_params(max_epochs=9, n_jobs=2)
    certificate = second.derandomize(X, Y)[1]
    assert certificate.settings == first.certify(X, Y).settings
    assert {"max_epochs": 3, "hidden_layer_sizes": "[8]"}.items() <= certificate.settings.items()
    assert Certificate.from_dict(json.loads(json.dumps(certificate.to_dict()))) == certificate
