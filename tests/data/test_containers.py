"""The same values give the same certificate, or the same refusal, whatever holds them."""

import datetime
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import skpacbayes as sp
from skpacbayes import risks
from skpacbayes._data.containers import as_array
from skpacbayes.model_selection import PACBayesCV

from ..helpers import quick

pa = pytest.importorskip("pyarrow")
N = 120


def has_text(values):
    return any(isinstance(value, str | datetime.datetime) for value in values)


def array(values):
    if None not in values:
        return np.array(values, "M8[ns]" if isinstance(values[0], datetime.datetime) else None)
    return np.array(values, object if has_text(values) else float)


def masked(values):
    filler = next(value for value in values if value is not None)
    filled = array([filler if value is None else value for value in values])
    return np.ma.array(filled, mask=[value is None for value in values])


def chunked(values):
    whole = pa.array(values)
    return pa.chunked_array([whole[:7], whole[7:]])


def dictionary(values):
    return pa.chunked_array([part.dictionary_encode() for part in chunked(values).chunks])


def in_pandas(column):
    return pd.Series(column, dtype=pd.ArrowDtype(column.type))


def polars_enum(values):
    words = sorted(value for value in set(values) if isinstance(value, str))
    return pl.Series(values, dtype=pl.Enum(words) if words else None)


def tensor(values):
    if has_text(values):
        return values
    found = torch.tensor(array(values))
    return found.requires_grad_(found.is_floating_point())


def rows(columns):
    return list(map(list, zip(*columns.values(), strict=True)))


# How to hold one column, and how to put several side by side.
CONTAINERS = {
    "array": (array, lambda columns: np.column_stack(list(columns.values()))),
    "masked": (masked, lambda columns: np.ma.column_stack(list(columns.values()))),
    "pandas": (pd.Series, pd.DataFrame),
    "nullable": (lambda values: pd.Series(pd.array(values)), pd.DataFrame),
    "categorical": (lambda values: pd.Series(values, dtype="category"), pd.DataFrame),
    "pandas on Arrow": (lambda values: in_pandas(chunked(values)), pd.DataFrame),
    "pandas on a dictionary": (lambda values: in_pandas(dictionary(values)), pd.DataFrame),
    "polars": (pl.Series, pl.DataFrame),
    "polars enum": (polars_enum, pl.DataFrame),
    "Arrow": (chunked, pa.table),
    "Arrow dictionary": (dictionary, pa.table),
    "tensor": (tensor, lambda columns: torch.column_stack(list(columns.values()))),
}
LISTS = list, rows
# A categorical of numbers declares that they are no quantities, so X's numbers come otherwise.
NUMBERS = {
    "categorical": "pandas",
    "pandas on a dictionary": "pandas on Arrow",
    "Arrow dictionary": "Arrow",
}


def sample(seed):
    rng = np.random.default_rng(seed)
    y, who = rng.integers(2, size=N), rng.permutation(N) // 2
    signal = 3 * y + rng.normal(size=N)
    score, said = 1 / (1 + np.exp(1.5 - signal)), (signal > 1.5).astype(int)
    words = np.array(["no", "yes"])
    columns = {
        "a": signal,
        "b": rng.normal(size=N),
        "y": y,
        "said": said,
        "word": words[y],
        "said_word": words[said],
        "flag": said == y,
        "score": score,
        "rest": 1 - score,
        "who": who,
        "name": np.char.add("p", who.astype(str)),
        "weight": 1.0 + who % 3,
        "site": np.array(["north", "south"])[who % 2],
        "day": np.array(["2024-01-01", "2024-02-01T12"], "M8[us]")[who % 2],
    }
    return {name: column.tolist() for name, column in columns.items()}


class Held:
    """Gives each column in one kind of container, and notes which were asked for."""

    def __init__(self, columns, kind):
        self.columns, self.kind, self.used = columns, kind, set()

    def __getattr__(self, name):
        if name not in self.columns:
            raise AttributeError(name)
        self.used.add(name)
        return CONTAINERS.get(self.kind, LISTS)[0](self.columns[name])

    def table(self, **names):
        self.used.update(names.values())
        one, several = CONTAINERS.get(NUMBERS.get(self.kind, self.kind), LISTS)
        return several({title: one(self.columns[name]) for title, name in names.items()})

    @property
    def X(self):
        return self.table(a="a", b="b")


OTHER = Held(sample(99), "array")
LOGISTIC = LogisticRegression().fit(OTHER.X, OTHER.y)
# Another library's model reads X by its own rules, so this one is shown only an array.
FOREIGN = SimpleNamespace(
    classes_=LOGISTIC.classes_,
    predict=lambda X: LOGISTIC.predict(np.nan_to_num(as_array(X).astype(float))),
)
DISTANCE = risks.Loss(lambda y, said: np.minimum(abs(y - said), 3), 0, 3)


def monitored(d):
    joint = sp.certify_predictions(OTHER.y, OTHER.said, risk=risks.GroupError(OTHER.day))
    monitor = sp.Monitor(next(iter(joint.values()))).update(d.y, d.said, groups=d.day)
    return monitor.n_counted, monitor.p_value


def classified(d):
    clf = quick(pretrain_epochs=3).fit(d.X, d.word, subjects=d.name)
    return (
        clf.certify(d.X, d.word, risk=risks.GroupError(d.site)),
        sp.derandomize(clf, d.X, d.word)[1],
        sp.operating_point(clf, d.X, d.word, recall=0.5, pos_label="yes")[1],
        clf.predict(d.X).tolist(),
        sp.matches(clf.certify(d.X, d.word), clf, d.X, d.word),
    )


def regressed(d):
    reg = sp.PACBayesMLPRegressor(4, pretrain_epochs=3, max_epochs=1, random_state=0)
    reg.fit(d.X, d.score)
    return reg.certify(d.X, d.score), sp.prediction_interval(reg, d.X, d.score, coverage=0.7)[1]


def with_a_module(d):
    torch.manual_seed(0)
    clf = sp.PACBayesTorchClassifier(torch.nn.Linear(2, 2), pretrain_epochs=2, random_state=0)
    return clf.fit(d.X, d.y).certify(d.X, d.y)


def cross_validated(d):
    search = PACBayesCV(DummyClassifier(), n_draws=2, random_state=0)
    return search.fit(d.X, d.word, subjects=d.who).certify(d.X, d.word)


CALLS = {
    "labels": lambda d: sp.certify_predictions(d.word, d.said_word, subjects=d.who),
    "flags": lambda d: sp.certify_predictions(d.y, d.flag, baseline=d.said, subjects=d.name),
    "groups": lambda d: sp.certify_predictions(
        d.y, d.said, risk=[risks.GroupError(d.day), risks.Gap(d.site), risks.GroupError(d.flag)]
    ),
    "weights": lambda d: sp.certify_predictions(d.y, d.said, sample_weight=d.weight, max_weight=3),
    "numbers": lambda d: sp.certify_predictions(d.a, d.b, risk=risks.ErrorQuantile()),
    "a loss": lambda d: sp.certify_predictions(d.who, d.y, risk=DISTANCE),
    "scores": lambda d: sp.certify_predictions(
        d.word,
        y_score=d.table(no="rest", yes="score"),
        baseline_score=d.a,
        risk=risks.RocAuc("yes"),
    ),
    "mean": lambda d: sp.certify_mean(d.score, baseline=d.flag, groups=d.site, subjects=d.name),
    "threshold": lambda d: sp.certify_threshold(d.y, d.score, recall=0.7),
    "holdout": lambda d: sp.certify(FOREIGN, d.X, d.y, holdout=True, subjects=d.who),
    "monitor": monitored,
}
FITS = {
    "classifier": classified,
    "regressor": regressed,
    "module": with_a_module,
    "search": cross_validated,
}


def plain(result):
    """Leave out the models' fingerprints, as an export holds steps for its own container."""
    if isinstance(result, sp.Certificate):
        return result.risk, result.bound, result.n_samples, result.observed, result.data_fingerprint
    if isinstance(result, sp.JointCertificate | tuple):
        return list(map(plain, result if isinstance(result, tuple) else result.values()))
    return result


def outcome(call, held):
    try:
        return plain(call(held))
    except ValueError as error:
        return str(error)


def with_holes(columns, name, seed):
    holes = 1 + np.random.default_rng(seed).choice(N - 1, 9, replace=False)
    return columns | {name: [None if i in holes else one for i, one in enumerate(columns[name])]}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_the_same_in_every_container(name):
    call, seed = CALLS[name], list(CALLS).index(name)
    lists = Held(whole := sample(seed), "lists")
    call(lists)
    for columns in (whole, *(with_holes(whole, used, seed) for used in sorted(lists.used))):
        expected = outcome(call, Held(columns, "lists"))
        for kind in CONTAINERS:
            assert outcome(call, Held(columns, kind)) == expected, kind


@pytest.mark.parametrize("name", FITS)
def test_an_estimator_gives_the_same_in_every_container(name):
    columns = sample(0) if name == "module" else with_holes(sample(0), "b", 0)
    expected = plain(FITS[name](Held(columns, "lists")))
    for kind in CONTAINERS:
        assert plain(FITS[name](Held(columns, kind))) == expected, kind


@pytest.mark.parametrize("name", ["word", "said_word", "who"])
def test_a_hole_is_refused(name):
    found = outcome(CALLS["labels"], Held(with_holes(sample(0), name, 0), "lists"))
    assert "missing" in found


@pytest.mark.parametrize(
    ("kind", "unit"),
    [
        *((kind, "ns") for kind in sorted(CONTAINERS.keys() - {"array", "masked", "tensor"})),
        ("Arrow", "us"),
    ],
)
def test_text_and_times_with_holes_reach_a_model_and_its_export_alike(kind, unit):
    columns = with_holes(with_holes(sample(1), "said_word", 0), "day", 1)
    held, y = Held(columns, kind), columns["word"]
    day = pa.array(columns["day"], pa.timestamp(unit))
    times = day if kind.startswith("Arrow") else day.to_numpy(zero_copy_only=False)
    X = CONTAINERS[kind][1]({"b": np.array(columns["b"]), "day": times, "said": held.said_word})
    clean = pd.DataFrame({"b": columns["b"], "day": columns["day"], "said": columns["said_word"]})
    clf, expected = quick().fit(X, y), quick().fit(clean, y)
    assert clf.certify(X, y) == expected.certify(clean, y)
    export = pickle.loads(pickle.dumps(clf.derandomize(X, y)[0]))
    np.testing.assert_allclose(
        export.predict_proba(X), expected.derandomize(clean, y)[0].predict_proba(clean)
    )


@pytest.mark.parametrize("kind", ["lists", "masked", "nullable", "polars", "Arrow dictionary"])
def test_long_integers_name_their_groups_exactly(kind):
    long = 1234567890123456789
    d = Held({"y": [0, 1] * 30, "tenant": [long, long + 1, 7, None] * 15}, kind)
    joint = sp.certify_predictions(d.y, [0] * 60, risk=risks.GroupError(d.tenant))
    errors = {one.definition["group"]: one.empirical_risk for one in joint.values()}
    assert errors == {f"{long}": 0, f"{long + 1}": 1, "7": 0, "<missing>": 1}


def test_bfloat16_is_read_exactly_and_gets_no_threshold():
    d = Held(sample(0), "tensor")
    scores = d.score.bfloat16()
    for risk, name in (("roc_auc", "y_score"), (risks.MeanError(1), "y_pred")):
        assert sp.certify_predictions(d.y, risk=risk, **{name: scores}) == (
            sp.certify_predictions(d.y, risk=risk, **{name: scores.float().tolist()})
        )
    with pytest.raises(ValueError, match=r"\.float\(\)"):
        sp.certify_threshold(d.y, scores, recall=0.5)
