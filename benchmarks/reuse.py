"""Both sides of what a model remembers: what that gives away, and how much reuse it misses."""

import numpy as np

from skpacbayes._checks import reuse
from skpacbayes._data.subjects import read_subjects
from skpacbayes.bounds import clopper_pearson

from . import common

N_TRAINING_ROWS, TRUE_ERROR, DELTA, N_TRIALS = 5000, 0.2, 0.05, 200


def is_marked(marks, hashes):
    bits = np.unpackbits(marks["bits"])
    return bits[hashes % np.uint64(len(bits))] == 1


def disclosure(n_rows=20_000):
    """Guess as well as the stored bits allow, knowing all of a row but one yes/no column."""
    rng = np.random.default_rng(0)
    X, others = np.concatenate(
        [rng.standard_normal((2, n_rows, 2)), rng.integers(2, size=(2, n_rows, 1))], axis=2
    )
    flipped = np.c_[X[:, :2], 1 - X[:, 2]]
    all_ids = read_subjects(np.arange(10**6), None, 10**6)
    owners = rng.choice(10**6, 150, replace=False)
    subjects = all_ids[owners[np.arange(n_rows) % 150]]
    rows, ids = reuse.memory_of(reuse.cell_hashes(X), np.zeros(n_rows, int), subjects)
    own, other, wrong = (is_marked(rows, reuse.cell_hashes(one)) for one in (X, others, flipped))
    listed = np.flatnonzero(is_marked(ids, all_ids))
    return {
        "member": float(own.mean() + (~other).mean()) / 2,
        "secret": float(np.mean(own & ~wrong) + np.mean(own == wrong) / 2),
        "listed": float(np.isin(listed, owners).mean()),
    }


def share_noticed(n, n_reused):
    rng, noticed = np.random.default_rng(0), 0
    for _ in range(N_TRIALS):
        own, fresh = (
            rng.integers(2**63, size=size, dtype=np.uint64) for size in (N_TRAINING_ROWS, n)
        )
        fresh[:n_reused] = own[:n_reused]
        memory = reuse.memory_of(own, np.zeros(len(own), int), None)
        noticed += reuse.reused_share(memory, fresh, np.zeros(n, int)) > 0
    return noticed / N_TRIALS


def least_noticed(n, chance):
    """Return the least number of reused rows among n that is noticed with this chance."""
    low, high = 0, n
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if share_noticed(n, middle) >= chance else (middle, high)
    return high


def overlap(n):
    """The worst model makes no mistake on its training rows."""
    half, nearly_always = least_noticed(n, 0.5), least_noticed(n, 0.95)
    bounds = {
        name: clopper_pearson(round(TRUE_ERROR * (n - n_reused)), n, DELTA)
        for name, n_reused in (("honest", 0), ("at_half", half), ("at_most", nearly_always - 1))
    }
    return {"half": half, "nearly_always": nearly_always, **bounds}


def main():
    args = common.parser(__doc__, data=False).parse_args()
    rows = {"disclosure": {}, **{f"overlap-{n}": {"n": n} for n in (100, 500, 2000)}}
    common.run_rows("reuse", rows, lambda n=None: overlap(n) if n else disclosure(), args)


if __name__ == "__main__":
    main()
