"""The tables of PACBayesCV."""

import numpy as np

from .cells import markdown, part, up

LEARNERS = {"boosting": "LightGBM", "logistic": "logistic regression", "forest": "a forest"}
OTHERS = {"twelve": "12 candidates", "large": "LightGBM, 4,000 rows"}


def _ratios(results, top, bottom):
    return [r[top] / r[bottom] for r in results.values() if top in r]


def _median(ratios):
    return f"{np.median(ratios):.2f}" if ratios else "–"


def cross_validation(results):
    parts = {title: part(results, f"{name}-") for name, title in (LEARNERS | OTHERS).items()}
    rows = []
    for title, own in parts.items():
        bounds = _ratios(own, "ours_mean_bound", "holdout_bound")
        times = [r["ours_seconds"] / r["holdout_seconds"] / r["n_fits"] for r in own.values()]
        others = (_ratios(own, f"ours_{k}", f"holdout_{k}") for k in ("spread", "test_error"))
        worst = f"{max(bounds):.2f}"
        rows.append([title, _median(bounds), worst, *map(_median, (*others, times))])
    header = ["÷ the hold-out's", "bound", "worst table", "spread over seeds", "test error", "time"]
    tables = markdown(header, rows), _unseen(results), _each_table(results)
    return "\n\n".join(tables)


def _unseen(results):
    methods = {
        "`PACBayesCV`": "ours_mean_bound",
        "a 50/50 hold-out": "halves_bound",
        "a 70/30 hold-out, randomised too": "holdout_randomised",
    }
    parts = [part(results, f"unseen-{name}-") for name in LEARNERS]
    rows = [
        [title, *(_median(_ratios(own, key, "holdout_bound")) for own in parts)]
        for title, key in methods.items()
    ]
    worst = (f"{max(_ratios(own, 'ours_mean_bound', 'holdout_bound')):.2f}" for own in parts)
    rows.append(["`PACBayesCV`, worst table", *worst])
    return markdown(["unseen tables: bound ÷ a 70/30 hold-out's", *LEARNERS.values()], rows)


def _each_table(results):
    rows = {}
    for name in LEARNERS:
        for table, r in (part(results, f"{name}-") | part(results, f"unseen-{name}-")).items():
            cell = f"{up(r['ours_mean_bound'])} / {up(r['holdout_bound'])}"
            rows.setdefault(table, [table]).append(cell)
    return markdown(["our bound / the hold-out's", *LEARNERS.values()], rows.values())


def split_coverage(results):
    rows, sums = [], []
    for r in results.values():
        s = r["settings"]
        if "mean" in r:
            means = f"{r['mean']:.9f}", f"{r['exact']:.9f}"
            sums.append([s["n"], len(s["depths"]), s["n_draws"], *means])
            continue
        model = f"**fault:** no log ratio, {s['model']}" if s.get("has_fault") else s["model"]
        data = s["data"] + ", sorted" * s.get("is_sorted", False)
        false = (
            " / ".join(f"{r[f'{seeds} at {delta}']:.1%}" for delta in (0.05, 0.3))
            for seeds in ("one seed", "many seeds")
        )
        within = "yes" if r["consistent"] else "**no**"
        rows.append([model, s["risk"], data, s["n"], s["n_trials"], *false, within])
    header = ["model", "risk", "population", "n", "samples", "false at δ = 0.05 / 0.3, one seed"]
    return "\n\n".join(
        [
            markdown([*header, "many seeds", "within δ"], rows),
            markdown(["rows", "candidates", "draws", "mean of E", "1 − 0.3ⁿ"], sums),
        ]
    )
