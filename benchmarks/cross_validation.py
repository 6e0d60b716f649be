"""PACBayesCV beside hold-outs of the same estimator, on samples of the tables.

The rows whose names begin with "unseen" are from the tables of `unseen.py`. Never tune on those.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skpacbayes import bounds
from skpacbayes._proof import rules
from skpacbayes._proof.markov import LEAST_UNIFORM
from skpacbayes.model_selection import PACBayesCV

from . import common, unseen

DELTA, N_TEST_ROWS = 0.05, 1000
UNIFORMS = np.maximum(LEAST_UNIFORM, np.arange(0.05, 1, 0.1)).tolist()
SMALL = [name for name in common.TABLES if name not in ("credit", "libras")]
LARGE = ["grid", "nursery", "page-blocks", "satimage", "wine"]
GRID = [
    {"model__C": [0.01, 0.1, 1, 10]},
    {"model": [SVC()], "model__C": [0.3, 1, 3, 10]},
    {"model": [KNeighborsClassifier()], "model__n_neighbors": [1, 3, 7, 15]},
]


def estimator_of(learner):
    if learner == "boosting":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_jobs=1, verbose=-1)
    if learner == "forest":
        return RandomForestClassifier(50, random_state=0)
    steps = [("impute", SimpleImputer(strategy="median")), ("scale", StandardScaler())]
    return Pipeline([*steps, ("model", LogisticRegression(max_iter=1000))])


def rows_of(name, tables, learner, n=500, n_samples=4, n_seeds=1, n_holdouts=10):
    sizes = {"n": n, "n_samples": n_samples, "n_seeds": n_seeds, "n_holdouts": n_holdouts}
    return {f"{name}-{table}": {"table": table, "learner": learner, **sizes} for table in tables}


ROWS = {
    **rows_of("logistic", SMALL, "logistic", n_seeds=3, n_holdouts=20),
    **rows_of("boosting", SMALL, "boosting", n_seeds=2),
    **rows_of("forest", SMALL, "forest", n_seeds=2),
    **rows_of("twelve", SMALL, "grid of 12", n_holdouts=5),
    **rows_of("large", LARGE, "boosting", n=4000, n_holdouts=6),
    **rows_of("unseen-logistic", unseen.TABLES, "logistic"),
    **rows_of("unseen-boosting", unseen.TABLES, "boosting"),
    **rows_of("unseen-forest", unseen.TABLES, "forest"),
}


def randomised_limit(errors, n, delta):
    """Return the mean of Stevens's limit, which is exact at every risk, over its uniform draw."""

    def tail(risk, share):
        return np.dot(stats.binom.cdf([errors - 1, errors], n, risk), [1 - share, share]) - delta

    shares = np.arange(0.1, 1, 0.2)
    return np.mean([optimize.brentq(tail, 0, 1, (s,)) if tail(1, s) < 0 else 1 for s in shares])


def hold_out(candidates, X, y, share, seed, test):
    """Keep the candidate with the fewest held-out errors, and pay for the choice."""
    X, X_held, y, y_held = train_test_split(X, y, test_size=share, random_state=seed)
    start = time.process_time()
    models = [clone(candidate).fit(X, y) for candidate in candidates]
    errors = [int((model.predict(X_held) != y_held).sum()) for model in models]
    for model in models:
        getattr(model, "predict_proba" if hasattr(model, "predict_proba") else "predict")(X_held)
    seconds, delta = (time.process_time() - start) / len(models), DELTA / len(models)
    return {
        "bound": bounds.clopper_pearson(min(errors), len(y_held), delta),
        "randomised": randomised_limit(min(errors), len(y_held), delta),
        "test_error": 1 - models[np.argmin(errors)].score(*test) if len(test[1]) else np.nan,
        "seconds": seconds,
    }


def searched(estimator, grid, X, y, seed, test):
    start = time.process_time()
    search = PACBayesCV(estimator, grid, random_state=seed).fit(X, y)
    fitted = time.process_time()
    certificate = search.certify(X, y, DELTA)
    seconds = {"seconds": fitted - start, "certify_seconds": time.process_time() - fitted}
    (step,) = certificate.arithmetic["parts"]
    return seconds | {
        "bound": certificate.bound,
        # The same in the long run, with less noise.
        "mean_bound": np.mean([rules.redo({**step, "uniform": u}).bound for u in UNIFORMS]),
        "test_error": 1 - search.score(*test) if len(test[1]) else np.nan,
        "rigorous": certificate.rigorous,
    }


def measure(data, table, learner, n, n_samples, n_seeds, n_holdouts):
    """The table stands for the population, so its categories are known beforehand."""
    is_unseen = table in unseen.TABLES
    frame, labels = unseen.load(table) if is_unseen else common.table(data, table)
    X, y = pd.get_dummies(frame).to_numpy(float), pd.factorize(labels)[0]
    estimator, grid = estimator_of(learner), GRID if learner == "grid of 12" else {}
    candidates = [clone(estimator).set_params(**clone(p, safe=False)) for p in ParameterGrid(grid)]
    runs = []
    for sample in range(n_samples):
        # Other samples than those on which the search's constants were tried.
        rows, rest = np.split(np.random.default_rng([1, sample]).permutation(len(y)), [n])
        given, test = (X[rows], y[rows]), (X[rest[:N_TEST_ROWS]], y[rest[:N_TEST_ROWS]])
        methods = {
            "ours": (n_seeds, partial(searched, estimator, grid, *given)),
            "holdout": (n_holdouts, partial(hold_out, candidates, *given, 0.3)),
            "halves": (n_holdouts // 2 * is_unseen, partial(hold_out, candidates, *given, 0.5)),
        }
        with warnings.catch_warnings(action="ignore"):
            runs += [
                {"method": name, "sample": sample, **method(seed, test)}
                for name, (count, method) in methods.items()
                for seed in range(count)
            ]
    figures = {"n_fits": 5 * len(candidates) + 16}
    for name, own in pd.DataFrame(runs).groupby("method"):
        means = own.drop(columns=["method", "sample"]).astype(float).mean()
        means["spread"] = own.groupby("sample")["bound"].var().mean() ** 0.5
        figures |= {f"{name}_{key}": value for key, value in means.dropna().items()}
    return figures


def main():
    args = common.parser(__doc__).parse_args()
    common.run_rows("cross-validation", ROWS, partial(measure, args.data), args)


if __name__ == "__main__":
    main()
