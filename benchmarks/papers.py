"""Reproduce the tables of Dziugaite & Roy (2017) and Xin (2025)."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from skpacbayes import NotRigorousWarning, PACBayesMLPClassifier, capacity, recipes

from . import common, tables

# The noise of small batches, which the paper's full batches lack, adds KL for every weight.
# The largest networks also end with less KL if their variances start low.
ANNEALED = {"batch_size": 500, "schedule": "cosine", "learning_rate": 1e-3, "initial_variance": 0.1}
# Hidden layers, what the saved run changes in the recipe, and the epochs of the library's own fit.
ARCHITECTURES = {
    "T-600": ([600], {"max_epochs": 200}, "auto"),
    "T-1200": ([1200], {}, 12),
    "T-300x2": ([300, 300], {}, 12),
    "T-600x2": ([600, 600], {}, 12),
    "T-1200x2": ([1200, 1200], ANNEALED, 8),
    "T-600x3": ([600, 600, 600], ANNEALED, 10),
    "R-600": ([600], {"initial_variance": 0.01, "learning_rate": 2e-4}, 12),
}
XIN_VARIANTS = {
    "base": {},
    "batch-128": {"batch_size": 128},
    "adam": {"optimizer": "adam"},
    "offset": {"variance_offset": 1e-4},
    "batch-8": {"batch_size": 8},
    "width-1200": {"hidden_layer_sizes": [1200]},
}
BUILDERS = {
    "recipe": recipes.dziugaite_roy,
    "library": partial(PACBayesMLPClassifier, prior="random"),
    "xin": recipes.xin,
}


def dziugaite_roy_rows(budget):
    for name, (hidden, changes, library_epochs) in ARCHITECTURES.items():
        is_random = name.startswith("R")
        recipe = {"random_labels": is_random, "exact": budget == "exact"}
        library = {}
        if budget == "saved":
            recipe |= changes
            library["max_epochs"] = library_epochs
        for method, options in (("recipe", recipe), ("library", library)):
            settings = {"n_train": 55_000, "delta": 0.035, "random_labels": is_random}
            options = {"hidden_layer_sizes": hidden, **options}
            yield f"{name}-{method}", {"method": method, "options": options, **settings}


def xin_rows():
    for name, options in XIN_VARIANTS.items():
        for prior in ("report", "sound"):
            settings = {"n_train": 60_000, "delta": 0.05, "random_labels": False}
            all_options = {**options, "sound": prior == "sound"}
            yield f"{name}-{prior}", {"method": "xin", "options": all_options, **settings}


def shrunk(settings):
    hidden = [size // 50 for size in settings["options"].get("hidden_layer_sizes", [600])]
    options = {"hidden_layer_sizes": hidden, "max_epochs": 2, "pretrain_epochs": 2}
    return {**settings, "n_train": 200, "options": settings["options"] | options}


def network_error(weights, X, y):
    for depth, matrix in enumerate(weights):
        X = (np.maximum(X, 0) if depth else X) @ matrix[:-1] + matrix[-1]
    return float(np.mean((X[:, 0] > 0) != y))


def measure(args, method, options, n_train, delta, random_labels):
    X, X_test, y, y_test = common.mnist(args.data, True, n_train, random_labels)
    clf = BUILDERS[method](**options, random_state=0, device=args.device, verbose=not args.quick)
    clf.fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotRigorousWarning)  # the table says so instead
        certificate = clf.certify(X, y, delta)
    weights = clf.pretrained_weights_
    return {
        "train_error": network_error(weights, X, y),
        "test_error": network_error(weights, X_test, y_test),
        "snn_train_error": certificate.empirical_risk_upper,
        "snn_test_error": 1 - clf.score(X_test, y_test),
        "bound": certificate.bound,
        "rigorous": certificate.rigorous,
        "kl": certificate.kl,
        "n_parameters": sum(matrix.size for matrix in weights),
        "vc_dimension": capacity.vc_dimension([X.shape[1], *(m.shape[1] for m in weights)]),
        "p_value": clf.pretrained_p_value_,
        "epochs": len(clf.history_["kl"]),
        "device": args.device,
        "history": {
            name: [float(f"{value:.5g}") for value in values[:: 1 + len(values) // 250]]
            for name, values in clf.history_.items()
        },
    }


def main(argv=None):
    parser = common.parser(__doc__)
    parser.add_argument("paper", choices=["dziugaite-roy", "xin"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--budget",
        choices=["saved", "default", "exact"],
        default="saved",
        help="for Dziugaite & Roy: the docs' epochs, the library's defaults, or their protocol",
    )
    parser.add_argument("--quick", action="store_true", help="tiny networks on 200 rows")
    args = parser.parse_args(argv)
    rows = dict(xin_rows() if args.paper == "xin" else dziugaite_roy_rows(args.budget))
    if args.quick:
        rows = {name: shrunk(settings) for name, settings in rows.items()}
        if args.out == common.RESULTS:  # keep the real results
            args.out = Path(tempfile.mkdtemp())
    common.run_rows(args.paper, rows, partial(measure, args), args)
    print(tables.render(args.paper, args.out))


if __name__ == "__main__":
    main()
