"""The methods of Dziugaite & Roy (2017), Pérez-Ortiz et al. (2021) and Xin (2025)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import torch
from torch import nn

from ._nets.mlp_estimators import PACBayesMLPClassifier
from ._nets.parameters import GeometricGrid, Recipe
from ._nets.torch_classifier import PACBayesTorchClassifier

__all__ = ["Recipe", "dziugaite_roy", "perez_ortiz", "xin"]

_COMMON = Recipe(
    optimizer="rmsprop",
    schedule="step",
    surrogate="logistic",
    parametrization="raw",
    initial_lambda=0.0024787521766663585,  # e⁻⁶
    initial_variance=1.0,
    shared_lambda=True,
    inequality="langford_seeger",
    two_sided=True,
)
_FULL_BATCH = 2**31 - 1
_DROPOUT = 0.2


def _classifier(
    recipe: Recipe, parameters: dict[str, Any], overrides: dict[str, Any]
) -> PACBayesMLPClassifier:
    expert = {field.name for field in dataclasses.fields(Recipe)}
    recipe = dataclasses.replace(recipe, **{k: v for k, v in overrides.items() if k in expert})
    classifier = PACBayesMLPClassifier(
        (600,),
        prior="random",
        preprocessor=None,
        lambda_grid=GeometricGrid(b=100, c=0.1),
        covariance="diagonal",
        recipe=recipe,
        **parameters,
    )
    classifier.set_params(**{k: v for k, v in overrides.items() if k not in expert})
    return classifier


def dziugaite_roy(
    *, exact: bool = False, random_labels: bool = False, **overrides: Any
) -> PACBayesMLPClassifier:
    """Return the classifier of Dziugaite & Roy (2017), by default their T-600 on a CPU's budget.

    Certify it with ``delta=0.035``, which it splits as they do: 0.025 for Langford and Seeger's
    bound and 0.01, as ln(2/δ′), for the Monte Carlo estimate.

    **The default is not their exact protocol**, which takes about 3·10¹⁶ operations. It keeps their
    initialisation, SGD, objective, optimiser, rates and grid, but runs 200 epochs in batches of 250
    with a network for each row, and estimates the error from a network for each row too.

    Parameters
    ----------
    exact : bool, default=False
        Take 200,000 full-batch steps with one network each, and draw 150,000 whole networks.
    random_labels : bool, default=False
        Use the settings of their R-600: 120 epochs of SGD, variances from abs(w)/10, and a constant
        rate of 1e-4 (with ``exact``, for 500,000 steps). You supply the random labels.
    **overrides
        Any parameter of `PACBayesMLPClassifier` or field of `Recipe`.

    Returns
    -------
    PACBayesMLPClassifier
    """
    recipe = dataclasses.replace(
        _COMMON,
        initialization="truncated_normal",
        pretrain_optimizer="sgd",
        pretrain_learning_rate=0.01,
        pretrain_batch_size=100,
        objective="sqrt",
        drop_after=0.75,
        monte_carlo_share=0.01 / 0.035,
    )
    parameters = {
        "pretrain_epochs": 20,
        "learning_rate": 1e-3,
        "batch_size": 250,
        "max_epochs": 200,
    }
    if random_labels:
        recipe = dataclasses.replace(recipe, initial_variance=0.1, drop_after=1.0)
        parameters.update(pretrain_epochs=120, learning_rate=1e-4)
    if exact:
        recipe = dataclasses.replace(recipe, sampling="weights", n_networks=150_000)
        parameters.update(batch_size=_FULL_BATCH, max_epochs=500_000 if random_labels else 200_000)
    return _classifier(recipe, parameters, overrides)


def xin(*, sound: bool = False, **overrides: Any) -> PACBayesMLPClassifier:
    """Return the classifier of Xin (2025): 7 + 3 epochs of RMSprop on a linear objective.

    The report uses all 60,000 rows of binary MNIST and ``delta=0.05``. It centres the prior on the
    trained network, so **its certificate is not rigorous**, and says so. For its last experiment,
    pass ``variance_offset=1e-4``. Settings that the report leaves open follow Dziugaite & Roy, or
    torch's defaults.

    Parameters
    ----------
    sound : bool, default=False
        Centre the prior on the initial weights instead, which makes the bound true.
    **overrides
        Any parameter of `PACBayesMLPClassifier` or field of `Recipe`.

    Returns
    -------
    PACBayesMLPClassifier
    """
    recipe = dataclasses.replace(
        _COMMON,
        initialization="uniform",
        pretrain_optimizer="adam",
        pretrain_learning_rate=1e-3,
        pretrain_batch_size=100,
        objective="linear",
        sampling="weights",
        drop_after=0.7,
        leaky_prior=not sound,
    )
    parameters = {"pretrain_epochs": 20, "learning_rate": 1e-3, "batch_size": 16, "max_epochs": 10}
    return _classifier(recipe, parameters, overrides)


def _fully_connected(shape: tuple[int, ...], n_classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for width in (math.prod(shape), 600, 600):
        layers += [nn.Linear(width, 600), nn.ReLU(), nn.Dropout(_DROPOUT)]
    return _initialised(*layers, nn.Linear(600, n_classes))


def _convolutional(shape: tuple[int, ...], n_classes: int) -> nn.Module:
    return _initialised(
        *(nn.Flatten(), nn.Unflatten(1, (1, 28, 28))),
        *(nn.Conv2d(1, 32, 3), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout2d(_DROPOUT)),
        *(nn.Flatten(), nn.Linear(64 * 12 * 12, 128), nn.ReLU(), nn.Dropout(_DROPOUT)),
        nn.Linear(128, n_classes),
    ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _initialised(*layers: nn.Module) -> nn.Module:
    for layer in layers:
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            sd = layer.weight[0].numel() ** -0.5
            nn.init.trunc_normal_(layer.weight, 0, sd, -2 * sd, 2 * sd)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)


def perez_ortiz(
    network: str = "fcn", objective: str = "fquad", **overrides: Any
) -> PACBayesTorchClassifier:
    """Return a classifier of Pérez-Ortiz et al. (2021), for MNIST, on a CPU's budget.

    It has their network, their objective on a cross-entropy that is cut at a probability of 1e-5,
    and a prior with one fixed variance, learned with dropout on half of the rows. For their prior
    that sees no data, pass ``prior="random"``. Certify it with ``delta=0.035``.

    **It is not their exact protocol.** It trains by Adam for a few epochs, and the posterior on the
    bound rows alone. They bound the posterior's average error, estimated from 150,000 networks.
    This bounds the error of one draw, by the same inequality in its disintegrated form.

    Parameters
    ----------
    network : {"fcn", "cnn"}, default="fcn"
        Three hidden layers of 600; or convolutions of 32 and 64 channels and a hidden layer of 128,
        for grey images of 28 × 28.
    objective : {"fquad", "fclassic", "flambda", "bbb"}, default="fquad"
        With the loss L and c = (KL + ln(2√n/δ))/n, minimise (√(L + c/2) + √(c/2))², L + √(c/2),
        (L + c/λ)/(1 - λ/2) with λ trained too, or L + 0.1·KL/n.
    **overrides
        Any parameter of `PACBayesTorchClassifier`. ``lambda_grid=[sd**2]`` sets the prior's sd.

    Returns
    -------
    PACBayesTorchClassifier
    """
    networks = {"fcn": (_fully_connected, 10), "cnn": (_convolutional, 4)}
    if network not in networks:
        raise ValueError(f"network must be 'fcn' or 'cnn', got {network!r}.")
    (module, epochs), is_random = networks[network], overrides.get("prior") == "random"
    classifier = PACBayesTorchClassifier(
        module,
        prior_fraction=0.5,
        pretrain_epochs=epochs,
        pretrain_learning_rate=0.002,
        batch_size=250,
        max_epochs=epochs if is_random else 1,
        lambda_grid=[(0.03 if is_random else 0.005) ** 2],
        objective=objective,
        kl_penalty=0.1 if objective == "bbb" else 1.0,
        keep="draw",
    )
    return classifier.set_params(**overrides)
