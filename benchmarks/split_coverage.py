"""Count how often PACBayesCV's certificate is false, and sum the mean of its E exactly."""

import itertools
import math
import warnings
from contextlib import suppress
from unittest import mock

import numpy as np
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skpacbayes import model_selection, risks
from skpacbayes._certify import split_search
from skpacbayes._proof import splits
from skpacbayes._proof.risk import TooFewRowsError
from skpacbayes.model_selection import PACBayesCV

from . import common
from .populations import Population, population

DELTAS = (0.05, 0.3)
MODELS = {
    "naive Bayes": (GaussianNB(), None),
    "ridge": (Ridge(), None),
    "a tree": (DecisionTreeClassifier(), None),
    "nearest neighbour": (KNeighborsClassifier(1), None),
    "SelectKBest inside": (make_pipeline(SelectKBest(k=20), GaussianNB()), None),
    "50 candidates": (
        DecisionTreeClassifier(max_depth=1, max_features=1),
        {"random_state": list(range(50))},
    ),
}
RISKS = {"tolerance": risks.Tolerance(1), "quantile": risks.ErrorQuantile(0.8)}


def setting(model, data, n, risk="error", n_trials=150, **others):
    return {"model": model, "data": data, "n": n, "risk": risk, "n_trials": n_trials, **others}


SETTINGS = {
    "stable": setting("naive Bayes", "smooth", 200, n_trials=300),
    "neighbour": setting("nearest neighbour", "noise", 60),
    "candidates": setting("50 candidates", "noise", 60, n_trials=50),
    "selection": setting("SelectKBest inside", "noise", 60),
    "no-errors": setting("naive Bayes", "almost no errors", 60),
    "four-rows": setting("a tree", "four rows", 40),
    "sorted": setting("naive Bayes", "smooth", 100, is_sorted=True),
    "subjects": setting("naive Bayes", "subjects", 60),
    "subjects-recall": setting("naive Bayes", "subjects", 60, "recall"),
    "precision": setting("naive Bayes", "smooth", 200, "precision"),
    "f1": setting("naive Bayes", "smooth", 200, "f1"),
    "tolerance": setting("ridge", "numbers", 100, "tolerance"),
    "quantile": setting("ridge", "numbers", 100, "quantile"),
    "fault-no-log-ratio": setting("naive Bayes", "smooth", 200, n_trials=30, has_fault=True),
}


def world_of(data):
    rng = np.random.default_rng(0)
    if data == "almost no errors":  # so that most samples of 60 have one at most
        signs = rng.choice([-1, 1], 5000)
        return Population(rng.normal(10 * signs[:, None], size=(5000, 3)), 0.5 + 0.47 * signs)
    if data == "numbers":  # each point has its own y, in the place of a chance
        points = rng.standard_normal((5000, 4))
        return Population(points, points[:, 0] + rng.standard_t(3, 5000))
    return population(data)


def excess(certificate, search, world):
    """Return by how much the true risk is above the certified one."""
    if certificate.risk == "error" and (world.chance == 0.5).all():
        return 0.5 - certificate.bound
    said = search.predict(world.points)
    if certificate.risk.startswith("error_quantile"):
        return np.mean(np.abs(said - world.chance) > certificate.bound) - 0.2
    if certificate.risk.startswith("beyond_tolerance"):
        return np.mean(np.abs(said - world.chance) > 1) - certificate.bound
    if certificate.risk.startswith("f1"):
        return certificate.at_least - 2 * (said @ world.chance) / (said + world.chance).sum()
    return world.risk(certificate.risk, np.array([1.0 - said, said])) - certificate.bound


def trial(number, seed, world, model, data, n, risk, is_sorted=False, has_fault=False):
    """Return whether the certificate is false at each δ."""
    rng, subjects = np.random.default_rng([number, seed]), None
    if data == "numbers":
        X, y = world.points[rows := rng.integers(len(world.chance), size=n)], world.chance[rows]
    else:
        X, y, subjects = world.sample(n, rng)
    if is_sorted:
        X, y = X[order := np.lexsort((X[:, 0], y))], y[order]
    search = PACBayesCV(*MODELS[model], risk=RISKS.get(risk, risk), random_state=seed)
    search.fit(X, y, subjects=subjects)
    if has_fault:
        search._kept = search._kept._replace(log_ratio=0.0)
    false = dict.fromkeys(DELTAS, False)
    for delta in DELTAS:
        with suppress(TooFewRowsError):  # a quantile that is refused is not false
            false[delta] = excess(search.certify(X, y, delta), search, world) > 0
    return list(false.values())


def measure(n_trials, **case):
    figures, world, tails = {}, world_of(case["data"]), []
    for name, seeds in {"one seed": [0] * n_trials, "many seeds": range(1, n_trials + 1)}.items():
        with warnings.catch_warnings(action="ignore"):
            false = np.sum([trial(*pair, world, **case) for pair in enumerate(seeds)], axis=0)
        figures |= {f"{name} at {d}": k / n_trials for d, k in zip(DELTAS, false, strict=True)}
        # The chance of this many false bounds or more, if their rate were exactly δ.
        tails += list(stats.binom.sf(false - 1, n_trials, DELTAS))
    return figures | {"consistent": bool(min(tails) > 0.001)}


class EveryPath:
    """Stands in for a random generator, and takes another path through its choices in each run."""

    def __init__(self):
        self.waiting = [()]

    def __iter__(self):
        while self.waiting:
            self.planned, self.taken, self.chance = self.waiting.pop(), (), 1.0
            yield self

    def _branch(self, chances):
        if len(self.taken) == len(self.planned):
            first, *others = np.flatnonzero(chances)
            self.waiting += [(*self.taken, other) for other in others]
            self.planned += (first,)
        self.taken = self.planned[: len(self.taken) + 1]
        self.chance *= chances[self.taken[-1]]
        return self.taken[-1]

    def permutation(self, n):
        return np.arange(n)

    def choice(self, options, size=None, *, p):
        if size is None:
            return self._branch(p)
        return np.array([options[self._branch(p)] for _ in range(size)])

    def random(self, size):
        return self

    def __lt__(self, chances):
        return np.array([self._branch([1 - chance, chance]) for chance in chances], dtype=bool)


def mean_of_e(n, n_draws, depths):
    """Sum E over every sample of n rows from three points, and over all that `fit` may draw.

    Each draw learns from the last. No mass is lost but that of the splits with no training row, so
    the mean is 1 - 0.3ⁿ.
    """
    X, y, chances = np.array([[0.0], [1], [1]]), np.array([0.0, 0, 3]), np.array([0.3, 0.5, 0.2])
    search = PACBayesCV(DecisionTreeRegressor(), {"max_depth": depths}, risk=RISKS["tolerance"])
    search.set_params(n_draws=n_draws, random_state=0)
    mean = 0.0
    for rows in map(list, itertools.combinations_with_replacement(range(3), n)):
        chance = stats.multinomial.pmf(np.bincount(rows, minlength=3), n, chances)
        for path in EveryPath():
            with (
                mock.patch.object(model_selection, "keyed_generator", return_value=path),
                mock.patch.object(split_search, "_DRAWS_AT_ONCE", 1),
                warnings.catch_warnings(action="ignore"),
            ):
                try:
                    kept = search.fit(X[rows], y[rows])._kept
                except ValueError:  # each draw held all rows out
                    continue
            losses = np.abs(search.predict(X) - y) > 1
            beta, risk = 0.8, chances @ losses
            e = np.prod((1 - beta * losses[rows][kept.held_out_rows]) / (1 - beta * risk))
            mean += chance * path.chance * e * math.exp(-kept.log_ratio)
    return {"mean": mean, "exact": 1 - splits.HELD_OUT**n}


ENUMERATED = {
    "enumerated-4": {"n": 4, "n_draws": 1, "depths": [1]},
    "enumerated-3": {"n": 3, "n_draws": 2, "depths": [1]},
    "enumerated-2": {"n": 2, "n_draws": 2, "depths": [1, 2]},
}


def main():
    def measure_either(**case):
        return (mean_of_e if "depths" in case else measure)(**case)

    args = common.parser(__doc__, data=False).parse_args()
    common.run_rows("split-coverage", SETTINGS | ENUMERATED, measure_either, args)


if __name__ == "__main__":
    main()
