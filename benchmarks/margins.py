"""How far each proved bound lies above the observed value, and how long large samples take.

A margin is given as a multiple of the one-sided normal interval's, which proves nothing.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy import stats
from sklearn import metrics

from skpacbayes import bounds, certify_predictions, risks

from . import common

DELTA, N_ROWS, ERROR = 0.05, 2000, 0.1
AUC_SHIFT = np.sqrt(2) * stats.norm.isf(ERROR)  # between two classes' scores, for that loss

# Each case returns the arguments of `certify_predictions`, the observed value and its variance.


def labels(rng, n_classes=2, n=N_ROWS):
    y, wrong = np.arange(n) % n_classes, rng.random(n) < ERROR
    return y, (y + wrong) % n_classes, wrong


def paired(rng):
    y, cell = np.arange(N_ROWS) % 2, rng.integers(20, size=N_ROWS)  # each cell has 5% of the rows
    ours, theirs = np.isin(cell, [0, 1]), np.isin(cell, [1, 2])
    change = 1.0 * ours - theirs
    given = {"y_true": y, "y_pred": y ^ ours, "baseline": y ^ theirs}
    return given, change.mean(), change.var() / N_ROWS


def ratio(top, bottom):
    """Return a ratio of means, and each row's part in its sampling error."""
    value = top.sum() / bottom.sum()
    return value, (top - value * bottom) / bottom.sum()


def f1(rng):
    y, said, wrong = labels(rng)
    loss, parts = ratio(wrong, y + said)
    return {"y_true": y, "y_pred": said, "risk": "f1"}, loss, parts @ parts


def balanced(rng, n_classes, period=None):
    """With a period, one row in so many is of class 1."""
    y, said, wrong = labels(rng, n_classes)
    if period:
        y = 1 * (np.arange(N_ROWS) % period == 0)
        said = y ^ wrong
    errors, sizes = np.bincount(y, wrong) / np.bincount(y), np.bincount(y)
    variance = np.sum(errors * (1 - errors) / sizes) / n_classes**2
    return {"y_true": y, "y_pred": said, "risk": "balanced_accuracy"}, errors.mean(), variance


def gap(rng, ratio=False):
    (y, said, wrong), group = labels(rng), np.arange(N_ROWS) < N_ROWS // 2
    low, high = sorted([wrong[group], wrong[~group]], key=np.mean)
    given = {"y_true": y, "y_pred": said, "risk": risks.Gap(group, ratio=ratio)}
    if ratio:
        share = low.mean() / high.mean()
        return given, 1 - share, (low.var() + share**2 * high.var()) / high.mean() ** 2 / len(low)
    return given, high.mean() - low.mean(), (low.var() + high.var()) / len(low)


def ranking(y, score):
    """Return one minus the AUC, and each row's part in its sampling error, as DeLong's test has."""
    wrong, parts = score[y == 1, None] < score[y == 0], np.empty(len(y))
    for label in (0, 1):
        parts[y == label] = (wrong.mean(label) - wrong.mean()) / np.sum(y == label)
    return wrong.mean(), parts


def auc(rng, n_positives, n_negatives):
    y = np.repeat([1, 0], [n_positives, n_negatives])
    score = rng.normal(AUC_SHIFT * y)
    loss, parts = ranking(y, score)
    return {"y_true": y, "y_score": score, "risk": "roc_auc"}, loss, parts @ parts


def auc_of_subjects(rng, of_one_class):
    """A subject's rows share half of their variance. The variance is the cluster bootstrap's."""
    who = np.arange(N_ROWS) // 5
    y = rng.integers(2, size=N_ROWS)[who if of_one_class else slice(None)]
    score = AUC_SHIFT * y + (rng.normal(size=N_ROWS)[who] + rng.normal(size=N_ROWS)) / np.sqrt(2)
    loss, parts = ranking(y, score)
    given = {"y_true": y, "y_score": score, "risk": "roc_auc", "subjects": who}
    return given, loss, np.sum(np.bincount(who, parts) ** 2)


def rivals(rng, risk, correlation=0.9):
    """Compare two models that are equally good, and whose noise is correlated."""
    y, (noise, other) = rng.integers(2, size=N_ROWS), rng.normal(size=(2, N_ROWS))
    noises = np.array([noise, correlation * noise + np.sqrt(1 - correlation**2) * other])
    if risk == "roc_auc":
        own, rival = scores = AUC_SHIFT * y + noises
        given, found = {"y_score": own, "baseline_score": rival}, [ranking(y, s) for s in scores]
    else:
        own, rival = saids = 1 * (noises + stats.norm.isf(ERROR) * (2 * y - 1) > 0)
        given = {"y_pred": own, "baseline": rival}
        found = [ratio(s != y, s + y) if risk == "f1" else ratio(s > y, s) for s in saids]
    change, parts = map(np.subtract, *found)
    return {"y_true": y, "risk": risk, **given}, change, parts @ parts


def macro_f1(rng, is_drawn):
    """The classes have equal counts, or are drawn and are then confused with any other."""
    y, said, wrong = labels(rng, 10)
    if is_drawn:
        y = rng.integers(10, size=N_ROWS)
        said = (y + wrong * rng.integers(1, 10, size=N_ROWS)) % 10
    each = [ratio((y == k) != (said == k), 1 * (y == k) + (said == k)) for k in range(10)]
    loss, parts = (np.mean(values, axis=0) for values in zip(*each, strict=True))
    return {"y_true": y, "y_pred": said, "risk": "f1_macro"}, loss, parts @ parts


def weights(rng):
    (y, said, wrong), weight = labels(rng), rng.uniform(1, 10, N_ROWS)
    given = {"y_true": y, "y_pred": said, "sample_weight": weight, "max_weight": 10}
    loss, parts = ratio(weight * wrong, weight)
    return given, loss, parts @ parts


def costs(rng):
    """Seven misses that cost 20 and fifty false alarms that cost 1, in 1,000 rows."""
    y, said = np.repeat([[1, 0], [0, 1], [0, 0], [1, 1]], [7, 50, 843, 100], axis=0).T
    matrix = np.array([[0, 1], [20, 0]])
    given = {"y_true": y, "y_pred": said, "risk": risks.Cost(matrix)}
    return given, matrix[y, said].mean(), matrix[y, said].var() / len(y)


def plain(rng):
    y, said, wrong = labels(rng)
    return {"y_true": y, "y_pred": said}, wrong.mean(), wrong.var() / N_ROWS


MARGINS = {
    "error": plain,
    "error minus a baseline's, 10% disagreement": paired,
    "F1": f1,
    "F1 minus a baseline's, correlation 0.9": partial(rivals, risk="f1"),
    "precision minus a baseline's, correlation 0.9": partial(rivals, risk="precision"),
    "macro F1, 10 classes of equal counts": partial(macro_f1, is_drawn=False),
    "macro F1, 10 classes drawn at random": partial(macro_f1, is_drawn=True),
    "balanced error, 2 classes": partial(balanced, n_classes=2),
    "balanced error, 500 against 1,500": partial(balanced, n_classes=2, period=4),
    "balanced error, 10 classes": partial(balanced, n_classes=10),
    "gap, 2 groups": gap,
    "ratio of rates, 2 groups": partial(gap, ratio=True),
    "AUC, 1,000 against 1,000": partial(auc, n_positives=1000, n_negatives=1000),
    "AUC, 100 against 900": partial(auc, n_positives=100, n_negatives=900),
    "AUC minus a baseline's, correlation 0.9": partial(rivals, risk="roc_auc"),
    "AUC minus a baseline's, correlation 0.99": partial(rivals, risk="roc_auc", correlation=0.99),
    "AUC, 400 subjects of 5 rows": partial(auc_of_subjects, of_one_class=False),
    "AUC, 400 subjects of 5 rows of one class": partial(auc_of_subjects, of_one_class=True),
    "error with weights of 1 to 10": weights,
    "costs of 20 and 1, on 1,000 rows": costs,
}


def margin(case, n_seeds):
    found = []
    for seed in range(n_seeds):
        given, observed, variance = MARGINS[case](np.random.default_rng(seed))
        normal, start = stats.norm.isf(DELTA) * np.sqrt(variance), time.process_time()
        bound = certify_predictions(delta=DELTA, **given).bound
        found.append([observed, bound, (bound - observed) / normal, time.process_time() - start])
    names = "observed", "bound", "multiple", "seconds"
    return dict(zip(names, np.median(found, 0).tolist(), strict=True))


def calls(case, n):
    """Return our call, and one that only measures the same figure."""
    rng = np.random.default_rng(0)
    y, said, _ = labels(rng, 10 if case == "macro F1" else 2, n)
    score, weight = y + rng.standard_normal(n), rng.uniform(1, 10, n)
    if case == "`bounds.gaffke`":
        losses = rng.random(n) ** 20
        return lambda: bounds.gaffke(losses, DELTA), lambda: np.unique(losses)
    if case.startswith("AUC"):
        ours = {
            "AUC": {},
            "AUC minus a baseline's": {"baseline_score": score + rng.standard_normal(n) / 2},
            "AUC, subjects of 5 rows": {"subjects": np.arange(n) // 5},
        }[case] | {"y_score": score, "risk": "roc_auc"}
        return lambda: certify_predictions(y, **ours), lambda: metrics.roc_auc_score(y, score)
    ours, metric, theirs = {
        "error": ({}, metrics.accuracy_score, {}),
        "F1": ({"risk": "f1"}, metrics.f1_score, {}),
        "F1 minus a baseline's": ({"risk": "f1", "baseline": score > 0.5}, metrics.f1_score, {}),
        "macro F1": ({"risk": "f1_macro"}, metrics.f1_score, {"average": "macro"}),
        "balanced error": ({"risk": "balanced_accuracy"}, metrics.balanced_accuracy_score, {}),
        "gap, 100 groups": (
            {"risk": risks.Gap(rng.integers(100, size=n))},
            metrics.accuracy_score,
            {},
        ),
        "error with weights": (
            {"sample_weight": weight, "max_weight": 10},
            metrics.accuracy_score,
            {"sample_weight": weight},
        ),
    }[case]
    return lambda: certify_predictions(y, said, **ours), lambda: metric(y, said, **theirs)


def speed(case, n):
    figures, (ours, peer) = {}, calls(case, n)
    for name, call in (("seconds", ours), ("peer_seconds", peer)):
        start = time.process_time()
        call()
        figures[name] = time.process_time() - start
    tracemalloc.start()
    ours()
    figures["bytes_a_row"] = tracemalloc.get_traced_memory()[1] / n
    tracemalloc.stop()
    return figures


def main():
    args = common.parser(__doc__, data=False).parse_args()
    rows = {f"margin-{i:02}": {"case": case, "n_seeds": 101} for i, case in enumerate(MARGINS)}
    large = ["error", "error with weights", "F1", "F1 minus a baseline's", "macro F1"]
    large += ["balanced error", "gap, 100 groups"]
    large += ["AUC", "AUC minus a baseline's", "AUC, subjects of 5 rows"]
    sizes = [(case, n) for case in large for n in (10**6, 10**7)] + [("`bounds.gaffke`", 10**6)]
    rows |= {f"speed-{i:02}": {"case": case, "n": n} for i, (case, n) in enumerate(sizes)}
    common.run_rows("margins", rows, lambda **s: (speed if "n" in s else margin)(**s), args)


if __name__ == "__main__":
    main()
