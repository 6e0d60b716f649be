"""Count how often a certificate is false, on populations whose true risks are known."""

import dataclasses
import warnings
from functools import cache, partial

import numpy as np
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from skpacbayes import (
    JointCertificate,
    Monitor,
    PACBayesMLPClassifier,
    PACBayesTorchClassifier,
    certify,
    derandomize,
    operating_point,
)
from skpacbayes._nets.fitted.reading import read_table
from skpacbayes.model_selection import NoSplit, bound_scorer
from skpacbayes.risks import ClassError, Cost, GroupError

from . import common, risk_coverage
from .populations import ABSTAIN, COSTS, band, population, side

DELTAS = (0.05, 0.3)
RISKS = ["class_error", "prediction_error", GroupError(side), Cost(COSTS)]


def small(seed, **params):
    params = {"hidden_layer_sizes": 12, "pretrain_epochs": 20, "max_epochs": 3} | params
    return PACBayesMLPClassifier(random_state=seed, **params)


def searched(seed):
    grid = {"pacbayesmlpclassifier__random_state": [3 * seed, 3 * seed + 1, 3 * seed + 2]}
    return GridSearchCV(MODELS["scaled Pipeline"](seed), grid, scoring=bound_scorer, cv=NoSplit())


def batch_norm_cnn(shape, n_classes):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(nn.Unflatten(1, (3, 10, 10)), *layers, nn.Linear(256, n_classes))


def cnn(seed, **params):
    params = {"pretrain_epochs": 10, "pretrain_learning_rate": 0.03, "max_epochs": 3} | params
    return PACBayesTorchClassifier(batch_norm_cnn, random_state=seed, **params)


MODELS = {
    "CNN with batch norm, learned prior": cnn,
    "CNN with batch norm, random prior": partial(cnn, prior="random"),
    "CNN with batch norm, one draw": partial(cnn, prior="random", keep="draw", lambda_grid=[0.01]),
    "defaults": lambda seed: PACBayesMLPClassifier(random_state=seed),
    "learned prior": small,
    "random prior": partial(
        small, prior="random", preprocessor=None, pretrain_epochs=5, max_epochs=10
    ),
    "random prior, encoded": lambda seed: make_pipeline(
        StandardScaler(), MODELS["random prior"](seed, preprocessor="auto")
    ),
    "kept posterior": partial(small, keep="posterior"),
    "kept posterior, one seed": lambda seed: small(0, keep="posterior"),
    "kept posterior, wide prior": partial(small, lambda_grid=0.1, learning_rate=0.3, max_epochs=10),
    "search over posteriors": lambda seed: GridSearchCV(
        small(seed), {"lambda_grid": [0.001, 0.1]}, scoring=bound_scorer, cv=NoSplit()
    ),
    "scaled Pipeline": lambda seed: make_pipeline(
        StandardScaler(), small(seed, class_weight="balanced")
    ),
    "search": searched,
    "vote, learned prior": partial(small, n_votes=5),
    "vote, random prior": lambda seed: MODELS["random prior"](seed, n_votes=5),
    "SelectKBest as preprocessor": partial(small, preprocessor=SelectKBest(k=20)),
    "SelectKBest upstream": lambda seed: make_pipeline(SelectKBest(k=20), small(seed)),
    "frozen prior": lambda seed: small(
        seed, prior=FrozenEstimator(ready_made("network", "smooth"))
    ),
    "weak frozen prior": lambda seed: small(
        seed, prior=FrozenEstimator(ready_made("network", "smooth", 10)), max_epochs=20
    ),
    "fine-tuned frozen prior": lambda seed: MODELS["frozen prior"](seed).set_params(
        prior_fraction=0.5
    ),
}
# Each is fitted once, on a sample of its own, and then sees only fresh ones.
READY_MADE = {
    "network": lambda: MLPClassifier(12, solver="lbfgs", max_iter=50, random_state=0),
    "logistic regression": LogisticRegression,
    "tree, tied scores": lambda: DecisionTreeClassifier(min_samples_leaf=25, random_state=0),
}


@cache
def ready_made(model, data, n=1000):
    X, y, _ = population(data).sample(n, np.random.default_rng(1))
    return READY_MADE[model]().fit(X, y)


def fitted(model, seed, X, y, subjects):
    if model == "prior trained on bound rows":
        network = MLPClassifier(12, solver="lbfgs", max_iter=20, random_state=seed).fit(X, y)
        return small(seed, prior=FrozenEstimator(network)).fit(X, y)
    return MODELS[model](seed).fit(X, y, **{} if subjects is None else {"subjects": subjects})


def certified(estimator, *arguments, **options):
    return estimator, certify(estimator, *arguments, **options)


# Each returns a model and its certificate.
USES = {
    "certify": certified,
    "certify, each class": partial(certified, risk="class_error"),
    "certify, error and 15 groups": partial(certified, risk=["error", GroupError(band, "band")]),
    "holdout": certified,
    "derandomize": derandomize,
    "derandomize, holdout": derandomize,
    "recall of 80%": partial(operating_point, recall=0.8),
    "precision of 75%": partial(operating_point, precision=0.75),
    "precision of 40%": partial(operating_point, precision=0.4),
    "error of 15%, abstaining": partial(operating_point, error=0.15, abstain=ABSTAIN),
}


MONITORS = {
    "monitor, error": "error",
    "monitor, class": ClassError(1),
    "monitor, cost": Cost(COSTS),
}


def setting(model, data, n, use="certify", all_risks=False, leak=False):
    return {"model": model, "data": data, "n": n, "use": use, "all_risks": all_risks, "leak": leak}


SETTINGS = {
    "defaults-20": setting("defaults", "smooth", 20),
    "learned-100": setting("learned prior", "smooth", 100),
    "learned-1000": setting("learned prior", "smooth", 1000),
    "random-20": setting("random prior", "smooth", 20),
    "random-200": setting("random prior", "smooth", 200),
    "pipeline": setting("scaled Pipeline", "smooth", 100),
    "search": setting("search", "smooth", 60),
    "few-rows-learned": setting("learned prior", "four rows", 100),
    "few-rows-random": setting("random prior", "four rows", 100),
    "few-rows-fixed": setting("random prior", "four rows", 100, "derandomize"),
    "noise-learned": setting("learned prior", "noise", 30),
    "noise-random": setting("random prior", "noise", 30),
    "noise-selected": setting("SelectKBest as preprocessor", "noise", 60),
    "holdout": setting("learned prior", "smooth", 100, "holdout"),
    "fixed-learned": setting("learned prior", "smooth", 100, "derandomize"),
    "fixed-search-risks": setting("search", "smooth", 100, "derandomize", all_risks=True),
    "risks": setting("scaled Pipeline", "smooth", 200, all_risks=True),
    "vote-learned": setting("vote, learned prior", "smooth", 100),
    "vote-random": setting("vote, random prior", "smooth", 100),
    "defaults-200": setting("defaults", "smooth", 200),
    "random-encoded": setting("random prior, encoded", "smooth", 100),
    "posterior-100": setting("kept posterior", "smooth", 100),
    "posterior-1000": setting("kept posterior, one seed", "smooth", 1000),
    "posterior-noise": setting("kept posterior, wide prior", "noise", 100),
    "posterior-subjects": setting("kept posterior", "subjects", 60),
    "posterior-search": setting("search over posteriors", "smooth", 100),
    "frozen": setting("frozen prior", "smooth", 100),
    "frozen-weak": setting("weak frozen prior", "smooth", 100),
    "frozen-tuned": setting("fine-tuned frozen prior", "smooth", 100),
    "cnn-learned": setting("CNN with batch norm, learned prior", "noise", 60),
    "cnn-random": setting("CNN with batch norm, random prior", "noise", 60),
    "cnn-draw": setting("CNN with batch norm, one draw", "noise", 60),
    "two-rows": setting("learned prior", "two rows", 100, "certify, each class"),
    "categories": setting("learned prior", "categories", 100, "derandomize, holdout"),
    "groups": setting("learned prior", "smooth", 200, "certify, error and 15 groups"),
    "recall": setting("logistic regression", "smooth", 300, "recall of 80%"),
    "recall-tied": setting("tree, tied scores", "smooth", 300, "recall of 80%"),
    "recall-rare": setting("learned prior", "rare", 1000, "recall of 80%"),
    "precision": setting("learned prior", "smooth", 600, "precision of 75%"),
    "precision-tied": setting("tree, tied scores", "smooth", 300, "precision of 75%"),
    "precision-rare": setting("logistic regression", "rare", 5000, "precision of 40%"),
    "abstention-tied": setting("tree, tied scores", "smooth", 1000, "error of 15%, abstaining"),
    "subjects": setting("learned prior", "subjects", 60),
    "subjects-random": setting("random prior", "subjects", 60),
    "subjects-risks": setting("learned prior", "subjects", 100, all_risks=True),
    "subjects-recall": setting("learned prior", "subjects", 200, "recall of 80%"),
    "subjects-precision": setting("logistic regression", "subjects", 1000, "precision of 75%"),
    "monitor-error": setting("logistic regression", "smooth", 20_000, "monitor, error"),
    "monitor-class": setting("logistic regression", "smooth", 20_000, "monitor, class"),
    "monitor-cost": setting("logistic regression", "smooth", 20_000, "monitor, cost"),
    "leak-subjects": setting("subjects left out", "subjects", 20, leak=True),
    "leak-prior": setting("prior trained on bound rows", "noise", 60, leak=True),
    "leak-selection": setting("SelectKBest upstream", "noise", 60, leak=True),
}


FEWER_TRIALS = {
    **{name: 200 for name in SETTINGS if name.startswith(("posterior-", "random-encoded"))},
    "fixed-search-risks": 150,
    "subjects-precision": 150,
    "subjects-recall": 150,
    "subjects-risks": 150,
    "risk-regressor-random": 40,
}


def chances_of_labels(model, data):
    """Return each point's chance of being labelled 0, and 1."""
    points = population(data).points
    if data == "noise":  # where any answer is as good
        return np.full((2, len(points)), 0.5)
    if data == "four rows" and getattr(model, "_model", None) and model._model.kept != "prior":
        # The bound is on the average over prediction seeds, which many points take by themselves.
        predictor = dataclasses.replace(model._model.predictor, n_votes=5000)
        labels = next(predictor.logits_of(read_table(model, points))).argmax(-1).numpy()
        return np.array([1 - labels.mean(0), labels.mean(0)])
    return 1.0 * (model.predict(points) == np.array([[0], [1]]))


def trial(seed, deltas, model, data, n, use, all_risks):
    """Yield, for each δ: the lowest of bound minus truth, and whether it is flagged.

    The margin is NaN if an operating point was refused.
    """
    rng, world = np.random.default_rng([seed, n]), population(data)
    X, y, subjects = world.sample(n, rng)
    if model == "subjects left out":  # and so the claim is about pooled rows
        model, subjects, world = "learned prior", None, world._replace(subjects=None)
    if model in READY_MADE:
        estimator = ready_made(model, data)
    else:
        estimator = fitted(model, seed, X, y, subjects)
    if use.endswith("holdout"):
        X, y, subjects = world.sample(n, rng)
    options = {"holdout": model in READY_MADE or use.endswith("holdout"), "subjects": subjects}
    options |= {"risk": RISKS} if all_risks else {}
    judged = None
    for delta in deltas:
        try:
            found, result = USES[use](estimator, X, y, delta, **options)
        except ValueError as error:
            if "cannot be certified" not in str(error):
                raise
            yield np.nan, False
            continue
        if found is not judged:
            judged, says = found, chances_of_labels(found, data)
        members = result.values() if isinstance(result, JointCertificate) else [result]
        yield min(c.bound - world.risk(c.risk, says) for c in members), not result.rigorous


def monitor_trial(seed, deltas, model, data, n, use, all_risks):
    """Watch a bound that the true risk just meets, at α = δ. A negative margin is a false alarm.

    An alarm stays, so one look at the end tells what a look after every row would have.
    """
    estimator, world = ready_made(model, data), population(data)
    X, y, _ = world.sample(n, np.random.default_rng([seed, n]))
    risk = MONITORS[use]
    certificate = certify(estimator, X[:100], y[:100], risk=risk, holdout=True)
    truth = world.risk(certificate.risk, chances_of_labels(estimator, data))
    for delta in deltas:
        monitor = Monitor(dataclasses.replace(certificate, bound=truth), delta)
        yield -1.0 if monitor.update(y, estimator.predict(X)).alarm else 0.0, False


def measure(n_trials, leak=False, deltas=DELTAS, **case):
    watches = case.get("use") in MONITORS
    run = risk_coverage.trial if "risk" in case else monitor_trial if watches else trial
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # some settings earn them on purpose
        outcomes = np.array([list(run(seed, deltas, **case)) for seed in range(n_trials)])
    figures = {"flagged": float(outcomes[:, :, 1].mean())}
    for delta, (margins, _, *bootstrap) in zip(deltas, outcomes.transpose(1, 2, 0), strict=True):
        false, refused = margins < 0, np.isnan(margins)
        figures[f"false at {delta}"] = float(false.mean())
        figures[f"refused at {delta}"] = float(refused.mean())
        figures[f"margin at {delta}"] = 1.0 if refused.all() else float(np.nanmedian(margins))
        # The chance of this many false bounds or more, if their rate were exactly δ.
        figures[f"p at {delta}"] = float(stats.binom.sf(false.sum() - 1, n_trials, delta))
        if bootstrap:
            figures[f"bootstrap false at {delta}"] = float(np.mean(bootstrap[0] < 0))
    figures["consistent"] = all(figures[f"p at {delta}"] > 0.001 for delta in deltas)
    figures["as_expected"] = figures["consistent"] != leak
    return figures


def trials_for(name, case):
    """Slow settings get fewer."""
    if "risk" in case:
        return FEWER_TRIALS.get(name, 100 if case["model"] in risk_coverage.NETWORKS else 300)
    return FEWER_TRIALS.get(name, 500)


def main():
    parser = common.parser(__doc__, data=False)
    parser.add_argument("--trials", type=int, help="by default, each setting has its own number")
    args = parser.parse_args()
    cases = SETTINGS | {f"risk-{name}": case for name, case in risk_coverage.CASES.items()}
    rows = {
        name: {**case, "n_trials": args.trials or trials_for(name, case)}
        for name, case in cases.items()
    }
    common.run_rows("coverage", rows, measure, args)
    results = common.load_results("coverage", args.out)
    if wrong := [name for name, result in results.items() if not result["as_expected"]]:
        raise SystemExit(f"Unexpected coverage in: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
