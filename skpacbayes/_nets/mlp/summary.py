"""Show a posterior and its prior to the user, as plain arrays for each layer."""

from __future__ import annotations

import numpy as np
from sklearn.utils import Bunch

from ..fitted.posterior import Posterior
from ..fitted.predictor import MLPPredictor


def summarise(posterior: Posterior, predictor: MLPPredictor, *, is_kept: bool) -> Bunch:
    """Return the estimators' `posterior_`. A regressor's last layer is in y's units, but for λ."""
    means, layers = predictor.in_target_units(posterior.means), posterior.layers
    fixed = means[: -len(layers)]
    units = [1.0] * (len(layers) - 1) + [predictor.target_scale or 1.0]
    found = Bunch(
        kl=posterior.kl(),
        is_kept=is_kept,
        means=means,
        variances=[np.zeros_like(matrix) for matrix in fixed],
        prior_means=predictor.in_target_units(posterior.prior_means),
        prior_variances=[np.zeros_like(matrix) for matrix in fixed],
        lambdas=[0.0] * len(fixed) + posterior.lambdas,
        kls=[0.0] * len(fixed) + [layer.kl() for layer in layers],
        bases=[None] * len(fixed),
        basis_variances=[None] * len(fixed),
    )
    for layer, unit in zip(layers, units, strict=True):
        prior = np.broadcast_to(layer.prior_variance, layer.mean.shape)
        marginal, basis = layer.variance, layer.basis
        if basis is not None:
            marginal = prior + np.square(basis) @ (layer.variance - layer.prior_variance)
        found.variances.append(marginal * unit**2)
        found.prior_variances.append(prior * unit**2)
        found.bases.append(None if basis is None else basis.copy())
        found.basis_variances.append(None if basis is None else layer.variance * unit**2)
    return found
