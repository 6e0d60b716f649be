"""Read the truth and a model's outputs, so that the same label has the same position in both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.alerts import warn
from .._data.cells import as_number, factorize
from .._data.containers import as_array, column_names, grades
from .._data.labels import (
    as_floats,
    encode_labels,
    folded,
    read_labels,
    read_numbers,
    read_quantities,
    warn_of_spellings,
)
from .._proof.sample import Outcomes, Sample, some_of
from .request import Request

# Numbers such as 41.5 may be odd answers among labels, up to this share. Beyond it they are scores.
ODD_SHARE = 0.1


def read_truth(y: Any, n_rows: int, name: str, request: Request) -> tuple[np.ndarray, bool]:
    """Return the truth, and whether it is numbers, where only the risks can say so.

    A user's loss takes either. Its numbers are never classes, which a certificate would list.
    """
    if request.needs_numbers:
        return read_numbers(y, n_rows, name), True
    truth = read_labels(y, n_rows, name)
    if request.takes_numbers and truth.dtype.kind in "biuf":
        return read_quantities(truth, n_rows, name), True
    return truth, False


def model_sample(y: np.ndarray, classes: np.ndarray) -> Sample:
    """Return fresh rows for a model with these classes. Labels that it lacks come after them."""
    encode_labels(y, classes, allow_unseen=True)
    known = classes.tolist()
    everything = known + sorted(set(factorize(y)[0]).difference(known), key=str)
    return Sample(_positions(y, everything, "y"), everything, len(known))


def found_sample(
    y: np.ndarray,
    predictions: Mapping[str, Any],
    name: str,
    are_mistakes: bool = True,
    labels: Any = None,
) -> Sample:
    """Return rows whose classes are the user's `labels`, or else those that the rows show.

    Predictions that are never true `are_mistakes`, unless a user's loss says what they cost.
    """
    true = _count_labels(y, name)
    listed = sorted(true) if labels is None else _read_list(labels)
    warn_of_spellings(listed, name)
    truth, extra = _positions(y, listed, name), set()
    for other, given in predictions.items():
        said = _count_labels(read_labels(given, len(y), other), other)
        if unknown := sorted(set(said).difference(listed)):
            _check_unknown(unknown, said, listed, (other, name), are_mistakes)
        extra.update(unknown)
    return Sample(truth, listed + sorted(extra), len(listed), found_classes=labels is None)


def _read_list(labels: Any) -> list[Any]:
    values = as_array(labels)
    listed = list(map(_whole, read_labels(values, len(np.atleast_1d(values)), "labels").tolist()))
    if len(set(listed)) < len(listed):
        raise ValueError("labels lists a class twice.")
    return listed


def are_scores(values: np.ndarray) -> bool:
    """Tell whether too many values are fractions for those to be odd answers among labels."""
    return values.dtype.kind == "f" and bool(np.mean(values % 1 != 0) > ODD_SHARE)


def _count_labels(labels: np.ndarray, name: str) -> dict[Any, int]:
    if are_scores(labels):
        fraction = labels[labels % 1 != 0][0]
        raise ValueError(
            f"{name} holds numbers such as {fraction:.6g}, which are no class labels. Pass "
            "scores as y_score, or cut them at a threshold. For a regressor, name a risk such as "
            "risks.ErrorQuantile(). For a score of each item, call certify_mean."
        )
    distinct, codes = factorize(labels)
    try:
        sorted(distinct[:2])
    except TypeError:
        kind = type(distinct[0]).__name__
        raise ValueError(f"{name} holds {kind} objects. Pass strings or numbers.") from None
    return dict(zip(map(_whole, distinct), np.bincount(codes).tolist(), strict=True))


def _whole(label: Any) -> Any:
    """A column with a hole comes back from a CSV file as floats."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _check_unknown(
    unknown: list[Any],
    said: dict[Any, int],
    true: list[Any],
    names: tuple[str, str],
    are_mistakes: bool,
) -> None:
    """Refuse predictions that are coded or spelled in another way, and name a few odd ones."""

    def most_odd(label: Any) -> float:
        return max(1, ODD_SHARE * said.get(label, 0))

    (other, name), spellings = names, {folded(label): label for label in true}
    twins = ((one, spellings[folded(one)]) for one in unknown if folded(one) in spellings)
    misspelt = next(((one, to) for one, to in twins if said[one] > most_odd(to)), None)
    none_is_true = len(unknown) == len(said)
    # A model that fails every item of a log has one answer, which may never be the true one.
    is_recoded = are_mistakes and none_is_true and len(said) > 1
    if misspelt or is_recoded or isinstance(unknown[0], str) != isinstance(true[0], str):
        first, second = misspelt or (sorted(said)[:5], true[:5])
        raise ValueError(
            f"{other} holds {first!r} where {name} holds {second!r}. Give both the same "
            "labels, of one type and spelled alike."
        )
    both = {*true, *unknown}
    is_log = both == {0, 1} or (len(both) == 2 and not none_is_true)  # of passes and failures
    if are_mistakes and not is_log:
        warn(
            f"{other} holds {unknown[:5]}, which {name} never does, so those rows count as "
            f"mistakes. Check that both use the same labels; {name} has {some_of(true)}."
        )


def _positions(labels: np.ndarray, classes: list[Any], name: str) -> np.ndarray:
    position, (distinct, codes) = {label: i for i, label in enumerate(classes)}, factorize(labels)
    if unknown := [label for label in distinct if label not in position]:
        raise ValueError(f"{name} holds {unknown[0]!r}, which is not among {some_of(classes)}.")
    return np.array([position[label] for label in distinct], dtype=np.intp)[codes]


def predicted(given: Any, sample: Sample, name: str = "predict's output") -> Outcomes:
    if sample.classes is None:
        read = read_numbers if sample.truth.dtype.kind == "f" else read_quantities
        return Outcomes(read(given, len(sample.truth), name))
    return Outcomes(_positions(read_labels(given, len(sample.truth), name), sample.classes, name))


def read_scores(given: Any, n_rows: int, name: str) -> np.ndarray:
    """Read a score for each row, or for each row and class. Floats keep their precision."""
    try:
        scores = as_floats(as_array(given))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}.") from None
    scores = scores[:, 0] if scores.shape[1:] == (1,) else scores
    if scores.ndim not in (1, 2) or len(scores) != n_rows:
        raise ValueError(f"{name} needs a score for each of {n_rows:,} rows, not {scores.shape}.")
    if n_missing := int((~np.isfinite(scores)).sum()):
        raise ValueError(f"{name} has {n_missing:,} scores that are missing (NaN) or infinite.")
    return scores


def read_ranking(given: Any, n_rows: int, name: str) -> np.ndarray:
    """Read scores of which only the order counts. Grades are their positions in their own order."""
    if order := grades(given):
        given = _positions(read_labels(given, n_rows, name), order, name)
    return read_scores(given, n_rows, name)


def column_order(given: Any, labels: list[Any], name: str) -> list[int] | None:
    """Return the position of each label's column of scores, or None if they have no names."""
    if len(names := column_names(given)) < 2:
        return None
    are_words = isinstance(labels[0], str)
    meant = {str(one) if are_words else as_number(str(one)): i for i, one in enumerate(names)}
    # A frame that was made of an array has its columns' positions for names.
    are_positions = all(str(one) in (f"{i}", f"column_{i}") for i, one in enumerate(names))
    if len(names) == len(labels) and set(meant) == set(labels):
        order = [meant[label] for label in labels]
        if not are_positions or order == sorted(order):
            return order
    elif are_positions:
        return None
    raise ValueError(
        f"{name} has the columns {some_of(names)}, and the labels are {some_of(labels)}. Name "
        "each column after its label, not its position, or pass an array with its columns in that "
        "order. If the rows lack a class, list all of them as labels=."
    )
