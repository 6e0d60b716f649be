"""How tight, accurate and fast the classifiers are."""

import numpy as np

from .cells import markdown, megabytes, part, up

RIVALS = {"mlp": "MLP", "boosting": "boosting", "forest": "forest", "linear": "logistic"}


def _pair(result, key, show):
    return f"{show(result[key])} / {show(result[f'peer_{key}'])}"


def _slowdown(result):
    return result["predict_seconds"] / result["peer_predict_seconds"]


SUMMARY = {
    "bound ÷ `MLPClassifier`'s": lambda r: r["bound"] / r["rival_bounds"]["mlp"],
    "bound ÷ the best rival's": lambda r: r["bound"] / min(r["rival_bounds"].values()),
    "bound ÷ a hold-out test of our own prior": lambda r: r["bound"] / r["prior_holdout_bound"],
    'bound with `keep="posterior"` ÷ the default\'s': lambda r: r["posterior_bound"] / r["bound"],
    "test error − `MLPClassifier`'s, in points": lambda r: (
        100 * (r["test_error"] - r["peer_test_error"])
    ),
    "time ÷ cross-validating the rivals": lambda r: r["seconds"] / r["peer_seconds"],
    "time of `predict` ÷ `MLPClassifier`'s": _slowdown,
}


def _lowest_in_bold(bounds):
    return [f"**{up(bound, 4)}**" if bound == min(bounds) else up(bound, 4) for bound in bounds]


def rivals(results):
    tables = {name: r for name, r in results.items() if "table" in r["settings"]}
    figures = {title: list(map(figure, tables.values())) for title, figure in SUMMARY.items()}
    summary = [[title, f"{np.median(v):.2f}", f"{max(v):.2f}"] for title, v in figures.items()]
    rows = [
        [
            name,
            *_lowest_in_bold([r["bound"], *(r["rival_bounds"][rival] for rival in RIVALS)]),
            _pair(r, "test_error", "{:.4f}".format),
            _pair(r, "seconds", "{:.1f}".format),
            f"{_slowdown(r):.1f}×",
        ]
        for name, r in tables.items()
    ]
    header = ["table", "our bound", *RIVALS.values(), "test error", "seconds", "`predict`"]
    few = [
        [f"{int(n):,}", *_lowest_in_bold([r["plain_bound"], r["bound"], r["peer_bound"]])]
        for n, r in sorted(part(results, "labels-").items(), key=lambda item: int(item[0]))
    ]
    few_header = ["labels on embeddings", "`preprocessor=None`", "the defaults", "logistic"]
    return "\n\n".join(
        [
            markdown(["over the tables", "median", "worst"], summary),
            markdown(header, rows),
            markdown(few_header, few),
        ]
    )


def unseen(results):
    ratios = [[title, [SUMMARY[title](r) for r in results.values()]] for title in [*SUMMARY][:2]]
    summary = [[title, f"{np.median(v):.2f}", f"{max(v):.2f}"] for title, v in ratios]
    rows = [
        [
            name,
            f"{r['n_rows']:,}",
            *_lowest_in_bold([r["bound"], *map(r["rival_bounds"].get, RIVALS)]),
        ]
        for name, r in results.items()
    ]
    header = ["table", "rows", "our bound", *RIVALS.values()]
    return (
        f"{markdown(['over the tables', 'median', 'worst'], summary)}\n\n{markdown(header, rows)}"
    )


SPEEDS = {
    "frame-20": ("one row of a frame of 20 columns", "the same row as an array"),
    "frame-2000": ("one row of a frame of 2,000 columns", "the same row as an array"),
    "row": ("one row of an array", "`MLPClassifier.predict`"),
    "batch": ("100,000 × 50 array, the defaults", "`MLPClassifier.predict`"),
    "batch-random": ("100,000 × 50 array, a random prior", "`MLPClassifier.predict`"),
    "export": ("100,000 × 50 array, the defaults' export", "`MLPClassifier.predict`"),
    "export-shallow": ("the same, with one hidden layer of 100", "`MLPClassifier.predict`"),
    "strings": (
        "`fit` and `certify`, 200,000 × 30 strings",
        "`HistGradientBoostingClassifier.fit`",
    ),
}


def speed(results):
    rows = [
        [work, f"{results[name]['seconds']:.2g}", peer, f"**{results[name]['ratio']:.1f}**"]
        for name, (work, peer) in SPEEDS.items()
    ]
    return (
        f"{markdown(['work', 'seconds', 'peer', 'ratio'], rows)}\n\nOn the strings, the whole "
        f"process peaks at {megabytes(results['strings']['megabytes'])} MB."
    )


def tightness(results):
    tables = [
        [
            name,
            _pair(r, "bound", up),
            f"{r['kl']:.0f}",
            f"{r['test_error']:.3f}",
            f"{r['seconds']:.1f}",
        ]
        for name, r in part(results, "random-").items()
    ]
    pixels = [
        [
            r["settings"]["data"],
            r["settings"]["params"].get("prior", "learned"),
            r["settings"]["params"]["hidden_layer_sizes"][0],
            _pair(r, "bound", lambda bound: up(bound, 4)),
            up(r["fixed_bound"], 4),
            _pair(r, "test_error", "{:.4f}".format),
            _pair(r, "seconds", "{:.0f}".format),
            _pair(r, "megabytes", megabytes),
            f"{_slowdown(r):.1f}×",
        ]
        for r in part(results, "images-").values()
    ]
    header = ["pixels", "prior", "hidden units", "bound", "fixed network", "test error", "seconds"]
    return "\n\n".join(
        [
            markdown(["table, random prior", "bound", "KL", "test error", "seconds"], tables),
            markdown([*header, "MB", "`predict`"], pixels),
        ]
    )


IMAGE_MODELS = {
    "wavelets": ("sees no data", "`Wavelets`, then the MLP"),
    "stochastic_cnn": ("sees no data", "a small CNN, every layer drawn"),
    "learned_cnn": ("learned", "a CNN with batch norm"),
}
# Pérez-Ortiz et al. (2021), with a learned prior and the objective fquad.
PEREZ_ORTIZ = {("fcn", "fquad"): "0.0279", ("cnn", "fquad"): "0.0155"}


def _power(count):
    return f"10<sup>{np.log10(count):g}</sup>"


def images(results):
    def figures(r):
        errors = f"**{up(r['bound'], 4)}**", f"{r['test_error']:.4f}"
        return [*errors, f"{r['kl']:,.1f}", f"{r['seconds']:.0f}"]

    ours = [
        [*titles, r["settings"]["data"], _power(r["settings"]["n_candidates"]), *figures(r)]
        for model, titles in IMAGE_MODELS.items()
        for r in results.values()
        if r["settings"]["model"] == model
    ]
    theirs = [
        [*name.split("-"), PEREZ_ORTIZ.get(tuple(name.split("-")), ""), *figures(r)]
        for name, r in part(results, "perez-ortiz-").items()
    ]
    header = ["bound", "test error", "KL or log ratio", "seconds"]
    return "\n\n".join(
        [
            markdown(["prior", "model", "data", "`n_candidates`", *header], ours),
            markdown(["`recipes.perez_ortiz`", "objective", "printed", *header], theirs),
        ]
    )


def scale(results):
    rows = [
        [
            r["settings"]["params"].get("prior", "learned, sparse X"),
            f"{r['settings']['n_rows']:,} × {r['settings']['n_columns']:,}",
            up(r["bound"]),
            f"{r['fit_seconds']:.0f}",
            f"{r['certify_seconds']:.1f}",
            megabytes(r["data_megabytes"]),
            megabytes(r["megabytes"]),
            f"{_slowdown(r):.1f}×",
        ]
        for r in results.values()
    ]
    header = ["prior", "X", "bound", "`fit`, s", "`certify`, s", "X, MB", "peak MB", "`predict`"]
    seconds = {name: r["fit_seconds"] for name, r in results.items()}
    growth = [
        round(seconds[f"{prior}-1000000"] / seconds[f"{prior}-100000"], 1)
        for prior in ("learned", "random")
    ]
    return (
        f"{markdown(header, rows)}\n\nWith ten times the rows, `fit` takes {growth[0]} times as "
        f"long with a learned prior, and {growth[1]} times with a random one."
    )


def deployment(results):
    tables = {name: r for name, r in results.items() if not r["settings"]["per_class"]}
    rows = [
        [
            name,
            *(up(r[key], 4) for key in ("bound", "vote_bound", "fixed_bound")),
            f"{r['fixed_test_error']:.4f}",
            " / ".join(f"{r[f'{who}_log_loss']:.3f}" for who in ("draw", "vote", "peer")),
            " / ".join(f"{r[f'{who}_calibration']:.3f}" for who in ("draw", "vote", "peer")),
        ]
        for name, r in tables.items()
    ]
    header = [
        "table",
        "bound",
        "vote's bound",
        "fixed network's bound",
        "its test error",
        "log loss",
        "calibration error",
    ]
    fixed = np.median([r["fixed_bound"] / r["bound"] for r in tables.values()])
    log_loss = np.median([r["vote_log_loss"] / r["peer_log_loss"] for r in tables.values()])
    worst = np.array(results["per-class"]["worst_class_bounds"])
    return (
        f"{markdown(header, rows)}\n\n"
        f"- The fixed network's bound is {fixed:.2f} times the stochastic one (median).\n"
        f"- The vote's log loss is {log_loss:.2f} times `MLPClassifier`'s (median).\n"
        '- On all of hypothyroid with `class_weight="balanced"`, the fixed network has both '
        f"classes certified at 0.25 or less for {(worst <= 0.25).sum()} of {len(worst)} seeds. "
        f"The worse class's median bound is {up(np.median(worst))}."
    )
