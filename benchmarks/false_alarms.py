"""How often the statistical checks alarm on honest data."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from skpacbayes._checks import diagnostics, reuse
from skpacbayes._checks.diagnostics import Finding
from skpacbayes._checks.freshness import plain_rows
from skpacbayes._data.table import Table
from skpacbayes._nets.fitted.encoding import DenseEncoder
from skpacbayes._nets.fitted.identity import RowPrints, TrainingSet

from . import common

KINDS = {
    "continuous": lambda rng, shape: rng.standard_normal(shape),
    "correlated": lambda rng, shape: rng.standard_normal(shape).cumsum(1),
    "rounded": lambda rng, shape: rng.standard_normal(shape).round(),
    "ratings": lambda rng, shape: rng.integers(1, 6, shape),
    "counts": lambda rng, shape: rng.zipf(2.5, shape).clip(max=1000),
    "wide integers": lambda rng, shape: rng.integers(2000, size=shape),
    "rare flags": lambda rng, shape: rng.random(shape) < 0.1,
    "one-hot": lambda rng, shape: np.eye(4)[rng.integers(4, size=shape)].reshape(shape[0], -1),
}


def two_samples(seed, sizes=(40, 200, 1000)):
    """Draw a population's kind, width, balance and noise, then two independent samples of it."""
    rng = np.random.default_rng(seed)
    n, kind = rng.choice(sizes), rng.choice(list(KINDS))
    X = KINDS[kind](rng, (2 * n, rng.choice([2, 4, 8, 30]))).astype(np.float32) + np.float32(0)
    score = X @ rng.standard_normal(X.shape[1])
    score += (rng.choice([0.01, 0.5, 5]) * score.std() + 1e-6) * rng.standard_normal(2 * n)
    y = (score > np.quantile(score, rng.choice([0.5, 0.9]))).astype(int)
    return (X[:n], y[:n]), (X[n:], y[n:])


def arranged(seed):
    """Rows as drawn, sorted by label, or sorted by a column; dense or sparse."""
    (X, y), _ = two_samples(seed)
    order = np.argsort([np.arange(len(y)), y, X[:, 0]][seed % 3], kind="stable")
    return X[order] if seed % 4 else sparse.csr_matrix(X[order]), y[order]


def holdout(seed):
    (X, y), (X_new, y_new) = two_samples(seed)
    own, fresh = RowPrints.of(X, y), RowPrints.of(X_new, y_new)
    reuse.remember(model := MLPClassifier(), reuse.memory_of(reuse.cell_hashes(X), y, None, X))
    is_reused = reuse.share_in(model, X_new, y_new, y_new)
    is_same = TrainingSet.of(own, [], None).is_in_order(fresh)
    return [Finding("", True)] if is_reused or is_same else []


def subjects(seed):
    rng = np.random.default_rng(seed)
    own, fresh = (
        rng.integers(2**63, size=rng.choice([20, 200, 2000]), dtype=np.uint64) for _ in "ab"
    )
    reuse.remember(model := MLPClassifier(), reuse.memory_of(own, np.zeros(len(own), int), own))
    return reuse.find_reused_subjects(model, fresh, "fit")


def holdout_runs(seed):
    """Another library's model gets a frame, of numbers or of strings."""
    X, y = arranged(seed)
    frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    return diagnostics.find_runs(plain_rows(frame.astype(str) if seed % 2 else frame), y)


def row_numbers(seed):
    X, y = arranged(seed)
    return diagnostics.find_row_numbers(Table(pd.DataFrame(X) if seed % 2 and seed % 4 else X), y)


def frozen(seed):
    """The worst case: the prior was trained on exactly as many rows."""
    own, fresh = two_samples(seed, sizes=(200, 600))
    network = MLPClassifier(32, max_iter=[10, 60][seed % 2], learning_rate_init=0.01)
    network.set_params(random_state=seed, early_stopping=seed % 3 == 0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return diagnostics.find_prior_trained_on(network.fit(*own), *fresh)


def categories(seed):
    """A column of Zipf-distributed strings: the encoder's rows, then an honest batch."""
    rng = np.random.default_rng(seed)
    n_prior, n_new = rng.choice([20, 100, 1000]), rng.choice([20, 200, 2000])
    weights = 1 / np.arange(1, rng.choice([5, 50, 300, 5000])) ** rng.uniform(0, 2)
    cells = rng.choice(len(weights), (n_prior + n_new, 1), p=weights / weights.sum())
    table = Table(np.char.add("v", cells.astype(str)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        DenseEncoder.fit(table.take(slice(n_prior))).transform(table.take(slice(n_prior, None)))
    return [Finding("", False) for _ in caught]


CHECKS = {
    "training rows in a hold-out": (holdout, 2000),
    "training subjects in a hold-out": (subjects, 2000),
    "copies": (lambda seed: diagnostics.find_copied_rows(*arranged(seed), None), 2000),
    "runs": (lambda seed: diagnostics.find_runs(*arranged(seed)), 2000),
    "runs in a hold-out": (holdout_runs, 2000),
    "row numbers": (row_numbers, 2000),
    "unmatched categories": (categories, 2000),
    "frozen prior": (frozen, 400),
}


def measure(args, check, trials):
    found = [[one.is_violation for one in CHECKS[check][0](seed)] for seed in range(trials)]
    violations = sum(map(any, found))
    return {"violations": violations, "warnings": sum(map(bool, found)) - violations}


def main():
    args = common.parser(__doc__, data=False).parse_args()
    rows = {
        name.replace(" ", "-"): {"check": name, "trials": trials}
        for name, (_, trials) in CHECKS.items()
    }
    common.run_rows("false-alarms", rows, partial(measure, args), args)


if __name__ == "__main__":
    main()
