"""Time and peak memory."""

import math
import multiprocessing
import re
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from sklearn.utils import resample

PREDICTED_ROWS = 10_000


def timed(function, *args, **kwargs):
    """Count processor time, which other work on the machine disturbs least."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def least_seconds(functions, n_calls=1, n_rounds=9):
    """Return each function's best time for one call. They take turns, and so share any load."""
    timers = [timeit.Timer(function, timer=time.process_time) for function in functions]
    rounds = [[timer.timeit(n_calls) / n_calls for timer in timers] for _ in range(n_rounds)]
    return [min(times) for times in zip(*rounds, strict=True)]


def predict_seconds(model, X):
    rows = resample(X, n_samples=PREDICTED_ROWS, random_state=0)
    return min(timed(model.predict, rows)[1] for _ in range(5))


def in_new_process(function, *args, **kwargs):
    """Memory that an earlier run freed would be reused, and hide this one's peak."""
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    if can_fork:
        context.set_forkserver_preload([f"{__package__}.common", "skpacbayes._nets.mlp_estimators"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args, **kwargs).result()


def peak_megabytes():
    """Return this process's peak resident memory, or NaN off Linux."""
    with suppress(OSError):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1.024e-3
        )
    return math.nan


def reset_peak():
    """Forget the peak so far, and return the memory now in use."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return peak_megabytes()
