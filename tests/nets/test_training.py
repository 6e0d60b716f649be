import numpy as np
import pytest
import torch
from scipy import sparse

from skpacbayes import bounds
from skpacbayes._nets import optimizing
from skpacbayes._nets.fitted.posterior import Posterior
from skpacbayes._nets.fitted.sampling import Sampler
from skpacbayes._nets.mlp.pretraining import Pretrainer, PretrainSettings, initial_weights
from skpacbayes._nets.mlp.variational import VariationalLayer
from skpacbayes._nets.optimizing import Optimizer
from skpacbayes._nets.tensors import ACTIVATIONS, CPU, Noise, Rows, affine, to_tensor


def variational(kind, whitened):
    rng = np.random.default_rng(5)
    basis = (
        None if kind == "diagonal" else torch.linalg.qr(torch.tensor(rng.standard_normal((5, 2)))).Q
    )
    log_scale = torch.tensor(-0.7, dtype=torch.float64, requires_grad=True)
    layer = VariationalLayer(
        rng.standard_normal((5, 3)),
        rng.uniform(0.5, 1, 3),
        log_scale,
        rng.standard_normal((5, 3)),
        whitened=whitened,
        basis=basis,
        confined=kind == "confined",
    )
    layer.shift = layer.shift.detach().requires_grad_()
    layer.log_sd = (
        layer.log_sd.detach() - torch.tensor(rng.random(layer.log_sd.shape))
    ).requires_grad_()
    return layer, torch.tensor(rng.standard_normal((7, 4)))


FORMS = pytest.mark.parametrize("kind", ["diagonal", "confined", "free"])


WHITENED = pytest.mark.parametrize("whitened", [True, False])


@FORMS
@WHITENED
def test_the_trained_layer_is_the_stored_layer(kind, whitened):
    layer, x = variational(kind, whitened)
    stored = layer.freeze(np.exp(-1.4))
    assert layer.kl().item() == pytest.approx(stored.kl())
    assert layer.kl_against(np.exp(-1.4)) == pytest.approx(stored.kl())
    expected = Sampler(Posterior((stored,), "relu")).first_layer(x.numpy())
    torch.testing.assert_close(layer.moments(layer.prepare(x)), expected)


@FORMS
@WHITENED
def test_gradients_pass_gradcheck(kind, whitened):
    layer, x = variational(kind, whitened)
    labels, noise = torch.arange(7) % 3, torch.linspace(-1, 1, 7, dtype=torch.float64)[:, None]

    def objective(*_):
        mean, sd = layer.moments(layer.prepare(x))
        binary = optimizing.error_probability(mean[:, :1], sd[:, :1], labels % 2, noise)
        return optimizing.error_probability(mean, sd, labels, noise), binary, layer.kl(1e-2)

    assert torch.autograd.gradcheck(objective, (layer.shift, layer.log_sd, layer.log_scale))


@FORMS
@WHITENED
@pytest.mark.parametrize("offset", [0, 0.01])
def test_the_kl_gradient_matches_autograd(kind, whitened, offset):
    layer, _ = variational(kind, whitened)
    parameters = (layer.shift, layer.log_sd, layer.log_scale)
    found = tuple(map(torch.zeros_like, parameters))
    layer.add_kl_gradient(0.3, offset, *found)
    expected = torch.autograd.grad(0.3 * layer.kl(offset), parameters, materialize_grads=True)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("n_outputs", [1, 4])
def test_the_trained_loss_is_the_chance_of_an_error(n_outputs):
    noise, n = Noise(0, CPU), 200_000
    mean = torch.tensor([0.5, 0, 1, -1])[:n_outputs].expand(n, -1)
    sd = torch.tensor([1, 0.3, 2, 1])[:n_outputs].expand(n, -1)
    labels = torch.zeros(n, dtype=torch.int64)
    sampled = optimizing.mistakes(mean + sd * noise.normal(n, n_outputs), labels).mean()
    smooth = optimizing.error_probability(mean, sd, labels, noise.normal(n, 1)).mean()
    assert smooth.item() == pytest.approx(sampled.item(), abs=0.005)


@pytest.mark.parametrize(
    ("name", "objective"),
    [("kl", bounds.kl_inverse), ("sqrt", bounds.pinsker), ("linear", lambda q, c: q + c)],
)
def test_the_kl_weight_is_the_objectives_own_slope(name, objective):
    q, c, h = 0.05, 0.03, 1e-6
    ratio = (objective(q, c + h) - objective(q, c - h)) / (
        objective(q + h, c) - objective(q - h, c)
    )
    assert optimizing.kl_weight(name, q, c) == pytest.approx(ratio, rel=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("q", [0, 0.6])
def test_backpropagation_matches_autograd(activation, n_outputs, form, q):
    weights, noise = initial_weights([4, 6, 5, n_outputs], "uniform", 0), Noise(0, CPU)
    x, row_weights, labels = (
        noise.normal(9, 4),
        noise.uniform(9, 1),
        torch.arange(9) % max(2, n_outputs),
    )
    matrices = [torch.tensor(w, dtype=torch.float32, requires_grad=True) for w in weights]
    logits = affine(x, matrices[0])
    for matrix in matrices[1:]:
        logits = affine(ACTIVATIONS[activation](logits), matrix)
    chance = 2 ** -optimizing.cross_entropy_bits(logits, labels)
    loss = (((1 - chance**q) / q if q else -chance.log()) * row_weights[:, 0]).mean()
    expected = torch.cat([g.flatten() for g in torch.autograd.grad(loss, matrices)])
    trainer = Pretrainer(weights, activation, PretrainSettings(1, 9, 0.1), noise)
    targets = torch.eye(max(2, n_outputs))[labels, -n_outputs:]
    rows = to_tensor(form(x.numpy()), torch.float32, CPU)
    torch.testing.assert_close(trainer.gradient(rows, targets, row_weights, q), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_members_train_as_they_would_alone(form):
    noise, settings = Noise(0, CPU), PretrainSettings(3, 8, 0.05, sparsity=0.1)
    rows, labels = Rows(form(noise.normal(20, 4).numpy()), CPU), torch.arange(20) % 3
    starts, row_weights = (
        [initial_weights([4, 6, 5, 3], "auto", s) for s in (0, 1)],
        noise.uniform(2, 20),
    )

    def train(weights, row_weights):
        trainer = Pretrainer(weights, "tanh", settings, Noise(1, CPU))
        trainer.train(rows, labels, row_weights, 3)
        return trainer.weights()

    together = train(list(map(np.stack, zip(*starts, strict=True))), row_weights)
    for member, start in enumerate(starts):
        for stack, alone in zip(together, train(start, row_weights[member]), strict=True):
            np.testing.assert_allclose(stack[member], alone, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("adam", lambda p: torch.optim.Adam(p, 0.01)),
        ("rmsprop", lambda p: torch.optim.RMSprop(p, 0.01, alpha=0.9, eps=1e-10)),
        ("sgd", lambda p: torch.optim.SGD(p, 0.01, momentum=0.9)),
    ],
)
def test_optimisers_match_torchs_classes(kind, make):
    ours, theirs, noise = torch.zeros(50), torch.zeros(50, requires_grad=True), Noise(0, CPU)
    optimizer, reference = Optimizer(kind, [ours]), make([theirs])
    for _ in range(10):
        theirs.grad = noise.normal(50)
        optimizer.step([theirs.grad.clone()], 0.01)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())
