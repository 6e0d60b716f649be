"""Saved results, and the data that the benchmarks share."""

import argparse
import json
import os
import platform
import re
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

import skpacbayes
from skpacbayes.datasets import load_mnist

RESULTS = Path(__file__).parent / "results"
PACKAGE = Path(skpacbayes.__file__).parent
TABLES = [
    *("contraceptive", "credit", "grid", "hypothyroid", "libras", "nursery", "page-blocks"),
    *("satimage", "segment", "splice", "wine"),
]
BUNDLED = {"digits": load_digits, "breast-cancer": load_breast_cancer}


def parser(description, data=True):
    result = argparse.ArgumentParser(description=description)
    if data:
        result.add_argument(
            "--data", type=Path, required=True, help="a folder that holds mnist/ and tables/"
        )
    result.add_argument("--out", type=Path, default=RESULTS, help="where results are saved")
    result.add_argument("--only", default="", help="run the rows whose names match this regex")
    result.add_argument("--again", action="store_true", help="rerun rows that are already saved")
    result.add_argument(
        "--stale", action="store_true", help="rerun rows that another version of the package saved"
    )
    return result


def machine():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "cpu": found[1] if found else platform.processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        **{name: version(name) for name in ("torch", "scikit-learn")},
    }


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=PACKAGE, capture_output=True, text=True)


def source():
    """Return the package's commit (None outside a repository), and whether it has been edited."""
    return {
        "commit": git("rev-parse", "--short=10", "HEAD").stdout.strip() or None,
        "dirty": bool(git("status", "--porcelain", ".").stdout),
    }


def is_stale(result):
    """Say whether the package may differ from the one that gave `result`."""
    if not result.get("commit") or result["dirty"]:
        return True
    return git("diff", "--quiet", result["commit"], "--", ".").returncode != 0


def commits(results):
    """Name the commits that `results` come from, for the line under a table."""
    names = {
        f"commit {result['commit'][:7]}{' with edits' * result['dirty']}"
        if result.get("commit")
        else "an unrecorded commit"
        for result in results.values()
    }
    return " and ".join(sorted(names, reverse=True))


def run_rows(study, rows, measure, args):
    """Save `measure(**settings)` for each named row as it ends; skip those saved already."""
    chosen = {name: settings for name, settings in rows.items() if re.search(args.only, name)}
    if not chosen:
        raise SystemExit(f"--only matches none of: {', '.join(rows)}")
    origin = source()  # now, as the checkout may move on during a long run
    for number, (name, settings) in enumerate(chosen.items(), 1):
        title = f"[{number}/{len(chosen)}] {name}"
        saved = load_results(study, args.out).get(name, {})
        is_saved = saved.get("settings") == json.loads(json.dumps(settings))
        if is_saved and not (args.again or (args.stale and is_stale(saved))):
            print(f"{title}: already saved", flush=True)
            continue
        print(f"{title}: running", flush=True)
        start = time.process_time()
        figures = measure(**settings)
        figures["cpu_seconds"] = round(time.process_time() - start, 1)
        row = {"settings": settings, "machine": machine(), **origin, **figures}
        # Read the file again, as another process may have saved a row of this study meanwhile.
        save_results(study, {**load_results(study, args.out), name: row}, args.out)
        shown = {key: round(value, 4) for key, value in figures.items() if isinstance(value, float)}
        print(f"{title}: {shown}", flush=True)


def load_results(study, folder=RESULTS):
    """Return a study's saved rows by their names."""
    file = folder / f"{study}.json"
    return json.loads(file.read_text()) if file.exists() else {}


def save_results(study, results, folder=RESULTS):
    """Write a study's rows with a line for each figure, so that a diff shows which ones moved."""
    blocks = []
    for name, row in results.items():
        lines = [f"    {json.dumps(str(key))}: {json.dumps(value)}" for key, value in row.items()]
        blocks.append(f"  {json.dumps(name)}: {{\n" + ",\n".join(lines) + "\n  }")
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{study}.{os.getpid()}.partial"
    partial.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
    partial.replace(folder / f"{study}.json")  # an interruption leaves a row whole or absent


def table(data, name):
    if name in BUNDLED:
        return BUNDLED[name](return_X_y=True, as_frame=True)
    X = pd.read_csv(data / "tables" / f"{name}.csv")
    return X.drop(columns="label"), X["label"]


def split_table(data, name, seed):
    return train_test_split(*table(data, name), test_size=0.2, random_state=seed)


def mnist(data, binary, n_train=None, random_labels=False):
    X, X_test, y, y_test = load_mnist(data / "mnist", binary)
    X, y = X[-(n_train or len(y)) :], y[-(n_train or len(y)) :]
    if random_labels:
        rng = np.random.default_rng(0)
        y, y_test = rng.integers(2, size=len(y)), rng.integers(2, size=len(y_test))
    return X, X_test, y, y_test
