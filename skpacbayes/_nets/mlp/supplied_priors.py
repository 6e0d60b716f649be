"""Priors that the user built from other rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import check_is_fitted

from ..._checks.diagnostics import conditions, find_prior_trained_on
from ..._data.alerts import warn
from ..._data.labels import encode_labels, find_classes
from ..._data.table import Table
from ..fitting import Labelled
from ..settings import LOGIT_NOISE, MLPSettings
from . import defaults, kinds
from .family import PriorFamily, fixed_grids, lambdas_for_noise, round_down
from .learned_prior import LearnedPrior, Trained
from .priors import Prior, Start
from .tasks import Classification

_UNSEEN = "The prior was built without any of the rows passed to fit."
_CANNOT_BALANCE = (
    "class_weight='balanced' can hardly move a frozen network, which must not learn the classes' "
    "sizes from the bound rows. Give the weights as a dict, or set prior_fraction."
)


def read_classes(
    settings: MLPSettings, table: Table, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, which a frozen network fixes, and each label's position among them."""
    found = find_classes(y)
    if not isinstance(settings.prior, FrozenEstimator):
        return found
    network = settings.prior.estimator
    if type(network) is not MLPClassifier:
        raise TypeError(
            f"A frozen prior must hold an MLPClassifier, not a {type(network).__name__}. Pass "
            "any fitted steps before the network as preprocessor=FrozenEstimator(steps)."
        )
    check_is_fitted(network)
    if network.out_activation_ == "logistic" and network.n_outputs_ > 1:
        raise ValueError("The frozen prior was trained on several labels a row.")
    names, known = getattr(network, "feature_names_in_", None), network.classes_
    gets_frame = table.is_frame and isinstance(settings.preprocessor, str | None)
    if names is not None and gets_frame and list(names) != list(table.data.columns):
        raise ValueError(f"The frozen prior was trained on other columns: {list(names)}.")
    if unknown := set(y.tolist()) - set(known.tolist()):
        raise ValueError(f"y holds labels that the frozen prior never saw: {sorted(unknown)}.")
    classes = known.astype(y.dtype) if y.dtype.kind in "Ob" else known.copy()
    return classes, encode_labels(y, classes)


class _SuppliedPrior(Prior):
    kind = "supplied"
    task: Classification

    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return (_UNSEEN,), ()

    def _check_shape(self, means: list[np.ndarray], n_inputs: int) -> None:
        if (len(means[0]) - 1, means[-1].shape[1]) != (n_inputs, self.n_outputs):
            raise ValueError(
                f"The prior has {len(means[0]) - 1} inputs and {means[-1].shape[1]} outputs, but "
                f"the data needs {n_inputs} and {self.n_outputs}."
            )


class GivenGaussianPrior(_SuppliedPrior):
    @property
    def hidden_sizes(self) -> list[int]:
        return [np.shape(mean)[1] for mean in self.settings.prior.means][:-1]

    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily:
        means, variances = self.settings.prior._arrays()
        self._check_shape(means, prior_rows.rows.shape[1])
        grids = fixed_grids([1.0] * len(means))
        return PriorFamily(means, variances, grids, self.settings.activation)

    def start(self, family: PriorFamily, bound_rows: Labelled) -> Start:
        """Seek the posterior both near and far, as the user's prior may be sharp or vague."""
        rng = np.random.default_rng(self.settings.seeds.initialization)
        scales = list(map(np.sqrt, family.profiles))
        drawn = [
            mean + 0.3 * scale * rng.standard_normal(mean.shape)
            for mean, scale in zip(family.means, scales, strict=True)
        ]
        far = self._starting_point(drawn, bound_rows, [5 * scale for scale in scales])
        return Start([1.0] * len(far), far, (None, far))


class _UsersNetwork(_SuppliedPrior):
    """Starts from a frozen MLPClassifier."""

    @property
    def _mlp(self) -> Any:
        return self.settings.prior.estimator

    @property
    def activation(self) -> str:
        return str(self._mlp.activation)

    @property
    def hidden_sizes(self) -> list[int]:
        return [matrix.shape[1] for matrix in self._mlp.coefs_[:-1]]

    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        self._weights(data.rows.shape[1])
        doubts, violations = conditions(find_prior_trained_on(self._mlp, *data[:2]))
        return (_UNSEEN, *doubts), tuple(violations)

    def _weights(self, n_inputs: int) -> list[np.ndarray]:
        layers = zip(self._mlp.coefs_, self._mlp.intercepts_, strict=True)
        means = [np.vstack(pair).astype(np.float64, order="C") for pair in layers]
        self._check_shape(means, n_inputs)
        return means


class FrozenPrior(_UsersNetwork):
    """Centred on the user's network as it is. λ is chosen on the bound rows, and paid for."""

    follows_class_weight = True

    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily:
        means, grid = self._weights(prior_rows.rows.shape[1]), self.settings.lambda_grid
        profiles = [np.array(1.0 if grid else max(np.mean(mean**2), 1e-12)) for mean in means]
        if self.settings.class_weight == "balanced":
            warn(_CANNOT_BALANCE)
        task = self.task
        means[-1][-1] += task.as_biases(task.class_offsets(np.ones(len(task.classes))))
        grids = [grid or defaults.FROZEN_PRIOR_GRID] * len(means)
        return PriorFamily(means, profiles, grids, self.activation)

    def start(self, family: PriorFamily, bound_rows: Labelled) -> Start:
        means = family.means
        wanted = lambdas_for_noise(means, self.activation, bound_rows.rows, LOGIT_NOISE)
        lambdas = round_down(family.grids[0], np.divide(wanted, family.profiles).tolist())
        return Start(lambdas, means)


class FineTunedPrior(_UsersNetwork, LearnedPrior):
    """The user's network, trained further on the prior rows."""

    kind = "learned"

    @property
    def is_encoded(self) -> bool:
        return False

    def _networks(self, data: Labelled, gains: np.ndarray) -> Trained:
        start = self._weights(len(gains))
        start[0][:-1] /= gains
        return self._train([kinds.fine_tuning(self.hidden_sizes)], data, start)
