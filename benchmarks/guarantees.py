"""What a recall guarantee costs, what a subject's extra rows earn, and how soon a monitor rings."""

import dataclasses
import warnings

import numpy as np
from scipy import special
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skpacbayes import Evidence, Monitor, PACBayesMLPClassifier, certify, operating_point

from . import common

DELTA, RECALL = 0.05, 0.9
# MAPIE at its best: no union, and thresholds that reach the tiny probabilities of boosting.
TUNED = {
    "fwer_method": "fixed_sequence",
    "list_predict_params": special.expit(np.linspace(-20, 12, 400)),
}


def boosting(seed):
    strings = make_column_selector(dtype_exclude="number")
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, strings), remainder="passthrough")
    return make_pipeline(encoder, HistGradientBoostingClassifier(random_state=seed))


def ours(estimator, X, y, holdout):
    try:
        return operating_point(estimator, X, y, DELTA, recall=RECALL, holdout=holdout)[0]
    except ValueError as error:
        if "cannot be certified" not in str(error):
            raise
        return None


def mapie(estimator, X, y, **options):
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        estimator.predict_proba, "recall", RECALL, 1 - DELTA, **options
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that no threshold is valid
        controller.calibrate(X, y)
    return None if controller.best_predict_param is None else controller


def specificity(data, table, n_seeds):
    """The positive class is the second commonest. A refusal leaves flagging every row."""
    X, labels = common.table(data, table)
    y, runs = (labels == labels.value_counts().index[1]).to_numpy(int), {}
    for seed in range(n_seeds):
        X_all, X_test, y_all, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        X_fit, X_cal, y_fit, y_cal = train_test_split(
            X_all, y_all, test_size=0.3, random_state=seed
        )
        trees = boosting(seed).fit(X_fit, y_fit)
        network = PACBayesMLPClassifier(random_state=seed).fit(X_all, y_all)
        models = {
            "ours": ours(network, X_all, y_all, holdout=False),
            "ours on boosting": ours(trees, X_cal, y_cal, holdout=True),
            "mapie": mapie(trees, X_cal, y_cal),
            "mapie tuned": mapie(trees, X_cal, y_cal, **TUNED),
        }
        for name, model in models.items():
            flagged = np.ones(len(y_test)) if model is None else model.predict(X_test)
            rates = 1 - flagged[y_test == 0].mean(), flagged[y_test == 1].mean(), model is None
            runs.setdefault(name, []).append(rates)
    figures = {"positives": int(y.sum())}
    for name, found in runs.items():
        specificities, recalls, refusals = np.transpose(found)
        figures[name] = float(np.median(specificities))
        figures[f"{name}, recall"] = float(np.median(recalls))
        figures[f"{name}, refusals"] = int(refusals.sum())
    return figures


def panel(rng, error, correlation, n_subjects=300, n_rows=10):
    """The first column tells the label, but for flips at a rate that is the subject's own."""
    size = 1 / correlation - 1
    rates = rng.beta(error * size, (1 - error) * size, n_subjects)
    who = np.repeat(np.arange(n_subjects), n_rows)
    clean = rng.integers(2, size=len(who))
    X = rng.standard_normal((len(who), 4))
    X[:, 0] += 8 * clean - 4
    return X, clean ^ (rng.random(len(who)) < rates[who]), who


def subjects(error, correlation, n_holdouts, n_fits):
    """Compare with the same call on one row of each subject."""
    stump = DecisionTreeClassifier().fit([[-1, 0, 0, 0], [1, 0, 0, 0]], [0, 1])

    def bound(seed, X, y, who, holdout):
        model = (
            stump if holdout else PACBayesMLPClassifier(random_state=seed).fit(X, y, subjects=who)
        )
        return certify(model, X, y, DELTA, holdout=holdout, subjects=who).bound

    figures = {}
    for name, n_seeds in (("holdout", n_holdouts), ("fit", n_fits)):
        pairs = []
        for seed in range(n_seeds):
            X, y, who = panel(np.random.default_rng(seed), error, correlation)
            ways = (X, y, who), (X[::10], y[::10], None)
            pairs.append([bound(seed, *way, holdout=name == "holdout") for way in ways])
        every, one = np.transpose(pairs)
        figures[f"{name}, subjects"] = float(np.median(every))
        figures[f"{name}, one row each"] = float(np.median(one))
        figures[f"{name}, ratio"] = float(np.median(every / one))
    return figures


def monitor(n_good, good_error, bad_error, n_streams):
    """Count the rows from the shift to the alarm, for a bound of 5%."""
    certificate = dataclasses.replace(Evidence(0.0, None, 0.0, 1000).certify(), bound=0.05)
    rng, chances = np.random.default_rng(0), np.repeat([good_error, bad_error], [n_good, 12_000])
    alarms = []
    for _ in range(n_streams):
        wrong = rng.random(len(chances)) < chances
        alarms.append(Monitor(certificate).update(wrong, np.zeros_like(wrong)).alarm_at or np.inf)
    delays = np.array(alarms) - n_good
    median, late = np.quantile(delays[delays > 0], [0.5, 0.9], method="higher")
    return {"median": float(median), "90%": float(late), "early": float((delays <= 0).mean())}


def main():
    args = common.parser(__doc__).parse_args()
    tables = sorted(file.stem for file in (args.data / "tables").glob("*.csv"))
    rows = {f"recall-{name}": {"part": "recall", "table": name, "n_seeds": 5} for name in tables}
    for error, correlation in ((0.1, 0.1), (0.2, 0.1), (0.15, 0.02)):
        case = {"error": error, "correlation": correlation, "n_holdouts": 200, "n_fits": 11}
        rows[f"subjects-{error}-{correlation}"] = {"part": "subjects", **case}
    streams = [(0, 0, 0.1), (5000, 0.05, 0.1), (5000, 0.02, 0.1), (0, 0, 0.07), (5000, 0.02, 0.25)]
    for n_good, good, bad in streams:
        case = {"n_good": n_good, "good_error": good, "bad_error": bad, "n_streams": 1000}
        rows[f"monitor-{n_good}-{good}-{bad}"] = {"part": "monitor", **case}

    def measure(part, **case):
        if part == "recall":
            return specificity(args.data, **case)
        return {"subjects": subjects, "monitor": monitor}[part](**case)

    common.run_rows("guarantees", rows, measure, args)


if __name__ == "__main__":
    main()
