"""Speed beside scikit-learn's models, as ratios of times that are taken in one run."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from skpacbayes import PACBayesMLPClassifier

from . import common, peer
from .meters import in_new_process, least_seconds, peak_megabytes, timed
from .scale import dense_sample

TRAINING_ROWS = 2000


def fitted(n_columns, n_rows=TRAINING_ROWS, as_frame=False, **params):
    X, y = dense_sample(n_rows, n_columns, np.random.default_rng(0))
    X = X.astype(np.float64)
    X = pd.DataFrame(X).add_prefix("x") if as_frame else X
    return PACBayesMLPClassifier(random_state=0, **params).fit(X, y), X, y


def with_same_layers(clf, X, y):
    """Return an `MLPClassifier` with as many units in each layer. Its weights do not matter."""
    sizes = [matrix.shape[1] for matrix in clf.pretrained_weights_[:-1]]
    return peer.fit(X[:200], y[:200], 0, hidden_layer_sizes=sizes, max_iter=1)


def compare(ours, theirs, n_calls):
    seconds, peer_seconds = least_seconds([ours, theirs], n_calls)
    return {"seconds": seconds, "peer_seconds": peer_seconds}


def frame_row(n_columns):
    on_frame, frame, _ = fitted(n_columns, 300, as_frame=True)
    on_array, array, _ = fitted(n_columns, 300)
    return compare(partial(on_frame.predict, frame[:1]), partial(on_array.predict, array[:1]), 50)


def array_rows(n_rows, n_columns, params):
    clf, X, y = fitted(n_columns, **params)
    rows = np.random.default_rng(1).standard_normal((n_rows, n_columns))
    calls = [partial(model.predict, rows) for model in (clf, with_same_layers(clf, X, y))]
    return compare(*calls, max(1, 100 // n_rows))


def exported_rows(n_rows, n_columns, params):
    clf, X, y = fitted(n_columns, **params)
    rows = np.random.default_rng(1).standard_normal((n_rows, n_columns))
    models = clf.derandomize(X, y)[0], with_same_layers(clf, X, y)
    return compare(*(partial(model.predict, rows) for model in models), 1)


def string_sample(n_rows, n_columns, rng):
    """Columns of 2 to 20 words. The label is a noisy sum of their effects and one interaction."""
    codes = [rng.integers(size, size=n_rows) for size in rng.integers(2, 21, n_columns)]
    effects = [rng.standard_normal(20)[column] for column in codes]
    score = sum(effects) + 3 * effects[0] * effects[1] + rng.standard_normal(n_rows)
    words = pd.Series([f"word {i}" for i in range(20)])
    frame = pd.DataFrame({f"x{i}": words.array.take(column) for i, column in enumerate(codes)})
    return frame, score > np.median(score)


def strings(n_rows, n_columns):
    X, y = string_sample(n_rows, n_columns, np.random.default_rng(0))
    clf, boosting = PACBayesMLPClassifier(random_state=0), HistGradientBoostingClassifier()
    certificate, seconds = timed(lambda: clf.fit(X, y).certify(X, y))
    figures = {"seconds": seconds, "megabytes": peak_megabytes(), "bound": certificate.bound}
    boosting.set_params(categorical_features=list(X), random_state=0)
    return figures | {"peer_seconds": timed(boosting.fit, X, y)[1]}


WORK = {
    "frame": frame_row,
    "array": array_rows,
    "export": exported_rows,
    "strings": partial(in_new_process, strings),
}
_BATCH = {"work": "array", "n_rows": 100_000, "n_columns": 50}
ROWS = {
    **{f"frame-{n}": {"work": "frame", "n_columns": n} for n in (20, 2000)},
    "row": {"work": "array", "n_rows": 1, "n_columns": 20, "params": {}},
    "batch": _BATCH | {"params": {}},
    "batch-random": _BATCH | {"params": {"prior": "random", "hidden_layer_sizes": [100]}},
    "export": _BATCH | {"work": "export", "params": {}},
    "export-shallow": _BATCH | {"work": "export", "params": {"hidden_layer_sizes": [100]}},
    "strings": {"work": "strings", "n_rows": 200_000, "n_columns": 30},
}


def measure(work, **settings):
    figures = WORK[work](**settings)
    return figures | {"ratio": figures["seconds"] / figures["peer_seconds"]}


def main():
    args = common.parser(__doc__, data=False).parse_args()
    common.run_rows("speed", ROWS, measure, args)


if __name__ == "__main__":
    main()
