"""The defaults beside ordinary models with a held-out test set: on tables, and with few labels."""

from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from skpacbayes import PACBayesMLPClassifier

from . import common, peer
from .meters import predict_seconds, timed

DELTA = 0.05
ROWS = {
    **{name: {"table": name, "n_seeds": 5} for name in [*common.TABLES, *common.BUNDLED]},
    **{f"labels-{n}": {"n_labels": n, "n_seeds": 10} for n in (300, 1000)},
}


def one_split(args, table, seed):
    X, X_test, y, y_test = common.split_table(args.data, table, seed)
    clf = PACBayesMLPClassifier(random_state=seed)
    certificate, seconds = timed(lambda: clf.fit(X, y).certify(X, y, DELTA))
    kept = clone(clf).set_params(keep="posterior").fit(X, y)
    return {
        "bound": certificate.bound,
        "posterior_bound": kept.certify(X, y, DELTA).bound,
        "prior_holdout_bound": certificate.prior_holdout_bound,
        "test_error": 1 - clf.score(X_test, y_test),
        "seconds": seconds,
        "predict_seconds": predict_seconds(clf, X_test),
        "peer_predict_seconds": predict_seconds(peer.fit(X, y, seed, max_iter=1), X_test),
    }


def on_table(args, table, n_seeds):
    """The rivals' bounds are saved by `benchmarks.peer`. Their time is taken in this same run."""
    runs = pd.DataFrame([one_split(args, table, seed) for seed in range(n_seeds)])
    X, _, y, _ = common.split_table(args.data, table, 0)
    saved = common.load_results("peer")[table]
    return runs.mean().to_dict() | {
        "rival_bounds": {rival: saved[rival] for rival in peer.RIVALS},
        "peer_test_error": saved["mlp_test_error"],
        "peer_seconds": timed(peer.cross_validate, X, y)[1],
    }


@cache
def embeddings(data):
    """128 principal components of MNIST, fitted on other images, and scaled to unit length."""
    X, X_test, _, y_test = common.mnist(data, binary=False)
    return normalize(PCA(128, random_state=0).fit(X).transform(X_test)), y_test


def few_labels(args, n_labels, n_seeds):
    runs, (all_rows, all_labels) = [], embeddings(args.data)
    for seed in range(n_seeds):
        some = np.random.default_rng(seed).permutation(len(all_labels))[:n_labels]
        X, y = all_rows[some], all_labels[some]
        runs.append({"peer_bound": peer.holdout_bound(X, y, DELTA, seed, "linear", C=10)})
        for name, preprocessor in (("bound", "auto"), ("plain_bound", None)):
            clf = PACBayesMLPClassifier(preprocessor=preprocessor, random_state=seed)
            runs[-1][name] = clf.fit(X, y).certify(X, y, DELTA).bound
    return pd.DataFrame(runs).mean().to_dict()


def measure(args, **settings):
    return (on_table if "table" in settings else few_labels)(args, **settings)


def main():
    args = common.parser(__doc__).parse_args()
    common.run_rows("rivals", ROWS, partial(measure, args), args)


if __name__ == "__main__":
    main()
