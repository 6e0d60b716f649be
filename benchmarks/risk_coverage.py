"""The coverage study's cases for metrics, baselines, weights, thresholds and regression.

A population is a table of equally likely rows or subjects. One plain formula for each risk gives
both its true value, on that table, and the percentile bootstrap's limit, on a sample.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.tree import DecisionTreeClassifier

import skpacbayes
from skpacbayes import PACBayesMLPClassifier, certify, certify_predictions, certify_threshold, risks

N_ROWS, N_RESAMPLES = 20_000, 500
FEATURES = ["x0", "x1", "x2"]
CAP, TOLERANCE, PREVALENCE = 3.0, 1.0, 0.05
ON_SCORES = "AUC", "Brier score"


def classified(rng, prevalence=0.5, separation=2.56, n_groups=2, n_classes=2, subjects=False):
    """Scores are Gaussian, and the rival's share most of their noise."""
    who = np.sort(rng.integers(N_ROWS // 5, size=N_ROWS))
    noise = rng.standard_normal(N_ROWS)
    if subjects:  # who have rows of both classes, and are hard or easy in both
        noise = 0.6 * noise + 0.8 * rng.standard_normal(N_ROWS)[who]
    y = (rng.random(N_ROWS) < prevalence).astype(int)
    score = (2 * y - 1) * (separation / 2 + noise)
    rival = score + rng.standard_normal(N_ROWS)
    rows = pd.DataFrame({"y": y, "score": score, "said": 1 * (score > 0), "rival": 1 * (rival > 0)})
    rows["rival_score"] = rival
    if n_classes > 2:
        rows["y"] = rng.integers(n_classes, size=N_ROWS)
        rows["said"] = (rows.y + (noise < -separation / 2)) % n_classes
    rows["group"] = rng.integers(n_groups, size=N_ROWS)
    rows[FEATURES] = np.c_[score, rows.group, rng.standard_normal(N_ROWS)]
    return rows.assign(subject=np.unique(who, return_inverse=True)[1]) if subjects else rows


def weighted(rng):
    return classified(rng).assign(weight=rng.uniform(1, 10, N_ROWS))


def rare_heavy_weight(rng):
    """One row in 200 weighs 50 times as much as the others, and is mostly wrong."""
    rows, heavy = classified(rng), rng.random(N_ROWS) < 0.005
    wrong = heavy & (rng.random(N_ROWS) < 0.8)
    return rows.assign(weight=1 + 49 * heavy, said=np.where(wrong, 1 - rows.y, rows.said))


def unequal_groups(rng):
    rows = classified(rng)
    wrong = (rows.group == 1) & (rng.random(N_ROWS) < 0.2)
    return rows.assign(said=np.where(wrong, 1 - rows.y, rows.said))


def severe_subjects(rng):
    """Most positive rows are missed in the subjects who have many of them."""
    rows = classified(rng, subjects=True)
    is_severe = rows.groupby("subject").y.transform("mean") > 0.5
    is_missed = is_severe & (rows.y == 1) & (rng.random(N_ROWS) < 0.9)
    return rows.assign(said=np.where(is_missed, 0, rows.said))


def scorecard(rng, step=1, **options):
    rows = classified(rng, **options)
    scores = ["score", "rival_score"]
    rows[scores] = np.round((575 + 60 * rows[scores]) / step) * step
    return rows


def numbers(rng, noise="normal", signal=1.0, subjects=False):
    X, who = rng.standard_normal((N_ROWS, 3)), np.arange(N_ROWS) // 5
    errors = rng.standard_t(1.5, N_ROWS) if noise == "heavy" else rng.standard_normal(N_ROWS)
    if subjects:
        X = X[who] + 0.1 * X
        errors = 0.4 * errors + rng.standard_normal(N_ROWS)[who]
    y = signal * 2 * X[:, 0] + errors * (0.3 + signal * special.expit(2 * X[:, 1]))
    rows = pd.DataFrame(X, columns=FEATURES).assign(y=y, said=2 * X[:, 0], rival=1.5 * X[:, 0])
    if noise == "tied":
        rows[["y", "said"]] = rows[["y", "said"]].round()
    return rows.assign(subject=who) if subjects else rows


POPULATIONS = {
    "10% error": classified,
    "almost no errors": partial(classified, separation=5),
    "rare class": partial(classified, prevalence=0.03),
    "four classes": partial(classified, n_classes=4),
    "ten classes": partial(classified, n_classes=10),
    "subjects": partial(classified, subjects=True),
    "severe subjects": severe_subjects,
    "unequal groups": unequal_groups,
    "ten groups": partial(classified, n_groups=10),
    "weights of 1 to 10": weighted,
    "rare heavy weight": rare_heavy_weight,
    "scorecard": scorecard,
    "scorecard, heavy ties": partial(scorecard, step=150),
    "scorecard, subjects": partial(scorecard, subjects=True),
    "numbers": numbers,
    "numbers, heavy tail": partial(numbers, noise="heavy"),
    "numbers, ties": partial(numbers, noise="tied"),
    "numbers, subjects": partial(numbers, subjects=True),
    "numbers, pure noise": partial(numbers, signal=0.0),
}


@cache
def population(name):
    return POPULATIONS[name](np.random.default_rng(0))


def draw(rows, n, rng):
    """Draw n rows, or n whole subjects."""
    if "subject" not in rows:
        return rows.take(rng.integers(len(rows), size=n))
    drawn = rng.integers(rows.subject.max() + 1, size=n)
    starts, ends = np.searchsorted(rows.subject, [drawn, drawn + 1])
    taken = rows.take(np.concatenate(list(map(np.arange, starts, ends))))
    return taken.assign(subject=np.repeat(np.arange(n), ends - starts))


class Copies(NamedTuple):
    """Versions of a table, in each of which a row or a subject occurs some number of times."""

    rows: pd.DataFrame
    times: np.ndarray  # of shape (versions, rows or subjects)

    @property
    def units(self):
        return np.asarray(self.rows.get("subject", np.arange(len(self.rows))))

    def mean(self, loss, within=True, among=True):
        """Average within each subject first. `among` may depend on the model, and makes a ratio."""
        units = self.units
        within = np.broadcast_to(within, units.shape)
        weight = np.asarray(self.rows.get("weight", 1.0) * within * among)
        weight = weight / np.maximum(1, np.bincount(units, within))[units]
        top, bottom = (self.times @ np.bincount(units, v * weight) for v in (np.asarray(loss), 1))
        return top / np.where(bottom > 0, bottom, np.nan)


def whole(rows):
    return Copies(rows, np.ones((1, rows.subject.max() + 1 if "subject" in rows else len(rows))))


# Each formula takes the copies, a model's column, and the sample, whose classes and groups count.


def error(copies, said, sample):
    return copies.mean(said != copies.rows.y)


def balanced_error(copies, said, sample):
    y = copies.rows.y
    return np.mean([copies.mean(said != y, y == label) for label in set(sample.y)], axis=0)


def f1_loss(copies, said, sample, label=1):
    is_true, is_said = 1 * (copies.rows.y == label), 1 * (said == label)
    return 1 - 2 * copies.mean(is_said * is_true) / copies.mean(is_said + is_true)


def macro_f1_loss(copies, said, sample):
    return np.mean(
        [f1_loss(copies, said, sample, one) for one in {*sample.y, *sample.said}], axis=0
    )


def precision_loss(copies, said, sample):
    return copies.mean(copies.rows.y != 1, among=said == 1)


def predictive_loss(copies, said, sample):
    wrongly, rightly = (copies.mean(said == 1, among=copies.rows.y == label) for label in (0, 1))
    return 1 - PREVALENCE * rightly / (PREVALENCE * rightly + (1 - PREVALENCE) * wrongly)


def group_errors(copies, said, sample):
    y, group = copies.rows.y, copies.rows.group
    return np.array([copies.mean(said != y, group == one) for one in set(sample.group)])


def gap(copies, said, sample):
    return np.ptp(group_errors(copies, said, sample), axis=0)


def relative_gap(copies, said, sample):
    errors = group_errors(copies, said, sample)
    return np.ptp(errors, axis=0) / np.maximum(errors.max(axis=0), 1e-300)


def auc_loss(copies, score, sample):
    order = np.argsort(score.to_numpy())
    y, units = copies.rows.y.to_numpy()[order], copies.units[order]
    starts = np.unique(score.to_numpy()[order], return_index=True)[1]
    masses = copies.times[:, units] / np.bincount(units)[units]
    ones, zeros = (np.add.reduceat(masses * v, starts, 1) for v in (y, 1 - y))
    pairs = ones.sum(1) * zeros.sum(1)
    return (zeros * (ones.cumsum(1) - ones / 2)).sum(1) / np.where(pairs > 0, pairs, np.nan)


def brier(y, score):
    return (special.expit(score) - y) ** 2


def brier_score(copies, score, sample):
    return copies.mean(brier(copies.rows.y, score))


def beyond_tolerance(copies, said, sample):
    return copies.mean(abs(said - copies.rows.y) > TOLERANCE)


def mean_error(copies, said, sample):
    return copies.mean(np.minimum(abs(said - copies.rows.y), CAP))


def relative_error(copies, said, sample):
    return copies.mean(np.minimum(abs(said / copies.rows.y - 1), 1))


def error_quantile(copies, said, sample):
    """The subjects of these populations are of equal size."""
    errors = np.abs(said - copies.rows.y).to_numpy()
    order = np.argsort(errors)
    below = copies.times[:, copies.units[order]].cumsum(1)
    return errors[order][(below >= 0.9 * below[:, -1:]).argmax(1)]


RISKS = {
    "error": (lambda rows: "error", error),
    "balanced error": (lambda rows: risks.BalancedError(), balanced_error),
    "F1": (lambda rows: risks.F1(), f1_loss),
    "gap": (lambda rows: risks.Gap(rows.group.to_numpy()), gap),
    "ratio of rates": (lambda rows: risks.Gap(rows.group.to_numpy(), ratio=True), relative_gap),
    "macro F1": (lambda rows: risks.MacroF1(), macro_f1_loss),
    "precision": (lambda rows: risks.PredictionError(1), precision_loss),
    "predictive value": (lambda rows: risks.PredictionError(1, PREVALENCE), predictive_loss),
    "AUC": (lambda rows: risks.RocAuc(), auc_loss),
    "Brier score": (lambda rows: risks.Loss(brier, 0, 1, scores=True), brier_score),
    "tolerance": (lambda rows: risks.Tolerance(TOLERANCE), beyond_tolerance),
    "mean error": (lambda rows: risks.MeanError(CAP), mean_error),
    "relative error": (lambda rows: risks.MeanError(1, relative=True), relative_error),
    "error quantile": (lambda rows: risks.ErrorQuantile(), error_quantile),
}


def value(risk, paired, rows, sample, times=None):
    copies, formula = whole(rows) if times is None else Copies(rows, times), RISKS[risk][1]
    own, rival = ("score", "rival_score") if risk in ON_SCORES else ("said", "rival")
    return formula(copies, rows[own], sample) - (paired and formula(copies, rows[rival], sample))


def column(rows, name):
    return rows[name].to_numpy() if name in rows else None


def options(risk, world, sample):
    found = {"risk": RISKS[risk][0](sample), "subjects": column(sample, "subject")}
    if "weight" in world:
        found |= {"sample_weight": column(sample, "weight"), "max_weight": world.weight.max()}
    return found


def on_predictions(world, sample, deltas, seed, risk, paired, two_sided=False):
    n = whole(sample).times.size
    picks = np.random.default_rng(seed).integers(n, size=(N_RESAMPLES, n))
    times = np.array([np.bincount(row, minlength=n) for row in picks], dtype=float)
    resampled = value(risk, paired, sample, sample, times)
    truth, given = value(risk, paired, world, sample)[0], options(risk, world, sample)
    if risk in ON_SCORES:
        given |= {"y_score": sample.score, "baseline_score": sample.rival_score if paired else None}
    else:
        given |= {"y_pred": sample.said, "baseline": sample.rival if paired else None}
    for delta in deltas:
        found = certify_predictions(sample.y, delta=delta, two_sided=two_sided, **given)
        tail = delta / 2 if two_sided else delta
        bootstrap = np.nanquantile(resampled, 1 - tail, method="higher") - truth
        if two_sided:
            bootstrap = min(bootstrap, truth - np.nanquantile(resampled, tail, method="lower"))
        yield margin(found, truth), not found.rigorous, bootstrap


def margin(found, truth):
    """Return how far the truth is within a certificate's limits."""
    below = np.inf if found.lower_bound is None else truth - found.lower_bound
    return min(found.bound - truth, below)


def in_each_group(world, sample, deltas, seed, risk, paired):
    given = options(risk, world, sample)
    given["risk"] = risks.ByGroup(given["risk"], sample.group, categories=[0, 1])
    truths = [value(risk, paired, world[world.group == one], sample)[0] for one in (0, 1)]
    for delta in deltas:
        found = certify_predictions(sample.y, sample.said, delta, **given)
        yield min(map(margin, found.values(), truths)), not found.rigorous


def on_scores(world, sample, deltas, seed, risk, paired):
    kind, target = {"recall of 80%": ("recall", 0.8), "precision of 90%": ("precision", 0.9)}[risk]
    given = {kind: target, "subjects": column(sample, "subject")}
    copies = whole(world)
    for delta in deltas:
        try:
            threshold, found = certify_threshold(sample.y, sample.score, delta, **given)
        except ValueError as refusal:
            if "cannot be certified" not in str(refusal):
                raise
            yield np.nan, False
            continue
        accepted, positive = world.score >= threshold, world.y == 1
        truths = {
            "class_error[1]": copies.mean(~accepted, positive),
            "class_error[0]": copies.mean(accepted, ~positive),
            "false_alarm[1]": copies.mean(accepted, ~positive),
            "prediction_error[1]": copies.mean(~positive, among=accepted),
        }
        yield min(c.bound - truths[c.risk][0] for c in found.values()), not found.rigorous


def on_training_rows(world, sample, deltas, seed, risk, paired, prior, two_sided=False):
    """Fit a tiny network. Each row of the population gets a draw of its own from the posterior."""
    is_regression = world.y.dtype == float
    network = skpacbayes.PACBayesMLPRegressor if is_regression else PACBayesMLPClassifier
    epochs = {"learned": (20, 3), "random": (5, 10)}[prior]
    model = network(8, prior=prior, pretrain_epochs=epochs[0], max_epochs=epochs[1])
    y, subjects = column(sample, "y"), column(sample, "subject")
    X, points = sample[FEATURES].to_numpy(), world[FEATURES].to_numpy()
    model.set_params(random_state=seed).fit(X, y, subjects=subjects)
    if risk == "interval":
        for delta in deltas:
            interval, found = skpacbayes.prediction_interval(model, X, y, delta, subjects=subjects)
            low, high = interval.predict(points).T
            outside = np.mean((world.y < low) | (world.y > high))
            yield found.bound - outside, not found.rigorous
        return
    given, world = options(risk, world, sample), world.assign(said=model.predict(points))
    if paired:
        given["baseline"] = _stump()
        world["rival"] = _stump().predict(points)
    truth = value(risk, paired, world, sample)[0]
    for delta in deltas:
        found = certify(model, X, y, delta, two_sided=two_sided, **given)
        yield margin(found, truth), not found.rigorous


@cache
def _stump():
    return DecisionTreeClassifier().fit([[0, 0, 0], [1, 0, 0]], [0, 1])


NETWORKS = {
    "learned prior": partial(on_training_rows, prior="learned"),
    "random prior": partial(on_training_rows, prior="random"),
    "random prior, two-sided": partial(on_training_rows, prior="random", two_sided=True),
}
MODELS = NETWORKS | {
    "predictions": on_predictions,
    "sorted predictions": on_predictions,
    "predictions, equal classes": on_predictions,
    "predictions, two-sided": partial(on_predictions, two_sided=True),
    "predictions, in each group": in_each_group,
    "scores": on_scores,
    "sorted scores": on_scores,
}


def trial(seed, deltas, model, risk, data, n, paired):
    """Yield, for each δ: bound minus truth, whether it is flagged, and any bootstrap's margin."""
    rng, world = np.random.default_rng([seed, n]), population(data)
    while (sample := draw(world, n, rng)).y.nunique() < 2:
        pass
    if model == "predictions, equal classes":
        sample = world.groupby("y").sample(n // world.y.nunique(), replace=True, random_state=rng)
    if model in ("sorted predictions", "sorted scores"):
        sample = sample.sort_values(["y", "score"])
    return MODELS[model](world, sample.reset_index(drop=True), deltas, seed, risk, paired)


def case(risk, data, n, model="predictions", paired=False):
    return {"model": model, "risk": risk, "data": data, "n": n, "paired": paired}


CASES = {
    "paired": case("error", "10% error", 300, paired=True),
    "paired-no-errors": case("error", "almost no errors", 100, paired=True),
    "paired-subjects": case("error", "subjects", 60, paired=True),
    "paired-f1": case("F1", "10% error", 300, paired=True),
    "paired-f1-rare": case("F1", "rare class", 300, paired=True),
    "paired-precision": case("precision", "10% error", 300, paired=True),
    "paired-auc": case("AUC", "10% error", 1000, paired=True),
    "paired-auc-rare": case("AUC", "rare class", 300, paired=True),
    "paired-auc-tied": case("AUC", "scorecard, heavy ties", 300, paired=True),
    "macro-f1": case("macro F1", "ten classes", 300),
    "macro-f1-two": case("macro F1", "10% error", 300),
    "macro-f1-subjects": case("macro F1", "subjects", 60),
    "predictive-value": case("predictive value", "10% error", 300, "sorted predictions"),
    "predictive-value-subjects": case("predictive value", "severe subjects", 600),
    "f1": case("F1", "10% error", 300),
    "f1-no-errors": case("F1", "almost no errors", 100),
    "f1-rare": case("F1", "rare class", 300),
    "f1-subjects": case("F1", "subjects", 60),
    "balanced": case("balanced error", "10% error", 300, "sorted predictions"),
    "balanced-ten": case("balanced error", "ten classes", 200),
    "balanced-equal": case("balanced error", "four classes", 200, "predictions, equal classes"),
    "balanced-rare": case("balanced error", "rare class", 300),
    "balanced-subjects": case("balanced error", "subjects", 60),
    "gap": case("gap", "unequal groups", 300),
    "gap-ten": case("gap", "ten groups", 300),
    "ratio": case("ratio of rates", "unequal groups", 300),
    "auc-subjects": case("AUC", "subjects", 200),
    "auc": case("AUC", "10% error", 300, "sorted predictions"),
    "auc-no-errors": case("AUC", "almost no errors", 100),
    "auc-rare": case("AUC", "rare class", 300),
    "auc-tied": case("AUC", "scorecard, heavy ties", 300),
    "brier": case("Brier score", "10% error", 100),
    "weights": case("error", "weights of 1 to 10", 200),
    "weights-heavy": case("error", "rare heavy weight", 300),
    "weights-paired": case("error", "weights of 1 to 10", 200, paired=True),
    "by-group-f1": case("F1", "unequal groups", 300, "predictions, in each group"),
    "by-group-subjects": case("error", "subjects", 60, "predictions, in each group"),
    "two-sided": case("error", "10% error", 300, "predictions, two-sided"),
    "two-sided-paired-f1": case("F1", "10% error", 300, "predictions, two-sided", paired=True),
    "two-sided-gap": case("gap", "unequal groups", 300, "predictions, two-sided"),
    "two-sided-no-gap": case("ratio of rates", "10% error", 300, "predictions, two-sided"),
    "two-sided-balanced": case("balanced error", "10% error", 300, "predictions, two-sided"),
    "two-sided-macro-f1": case("macro F1", "four classes", 300, "predictions, two-sided"),
    "two-sided-auc": case("AUC", "10% error", 300, "predictions, two-sided"),
    "two-sided-quantile": case("error quantile", "numbers, ties", 100, "predictions, two-sided"),
    "two-sided-posterior": case("F1", "10% error", 300, "random prior, two-sided"),
    "recall": case("recall of 80%", "scorecard", 300, "sorted scores"),
    "recall-subjects": case("recall of 80%", "scorecard, subjects", 60, "scores"),
    "precision": case("precision of 90%", "scorecard", 1000, "scores"),
    "precision-tied": case("precision of 90%", "scorecard, heavy ties", 1000, "scores"),
    "precision-subjects": case("precision of 90%", "scorecard, subjects", 300, "scores"),
    "posterior-f1": case("F1", "10% error", 300, "random prior"),
    "posterior-balanced": case("balanced error", "10% error", 300, "random prior"),
    "posterior-gap": case("gap", "10% error", 300, "random prior"),
    "posterior-weights": case("error", "weights of 1 to 10", 300, "random prior", paired=True),
    "learned-paired": case("error", "10% error", 300, "learned prior", paired=True),
    "quantile": case("error quantile", "numbers, heavy tail", 100),
    "quantile-tied": case("error quantile", "numbers, ties", 100),
    "quantile-subjects": case("error quantile", "numbers, subjects", 60),
    "tolerance": case("tolerance", "numbers", 100),
    "mean-error": case("mean error", "numbers, heavy tail", 100),
    "relative-error": case("relative error", "numbers", 100),
    "mean-error-paired": case("mean error", "numbers", 100, paired=True),
    "regressor": case("error quantile", "numbers, heavy tail", 300, "learned prior"),
    "regressor-tied": case("error quantile", "numbers, ties", 300, "learned prior"),
    "regressor-subjects": case("error quantile", "numbers, subjects", 150, "learned prior"),
    "regressor-noise": case("error quantile", "numbers, pure noise", 200, "learned prior"),
    "regressor-random": case("error quantile", "numbers, heavy tail", 1000, "random prior"),
    "regressor-random-noise": case("mean error", "numbers, pure noise", 100, "random prior"),
    "interval": case("interval", "numbers, heavy tail", 300, "learned prior"),
    "interval-subjects": case("interval", "numbers, subjects", 150, "learned prior"),
}
