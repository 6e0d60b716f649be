import numpy as np
import pytest
import torch
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from skpacbayes._nets.mlp.pretraining import LogisticSolver
from skpacbayes._nets.tensors import CPU, Rows


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_member_finds_the_regression_of_scikit_learn_on_its_rows(form, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)).astype(np.float32)
    y = (X[:, :n_classes] + rng.normal(size=(200, n_classes)) + np.arange(n_classes)).argmax(1)
    row_weights = rng.integers(3, size=(2, 200)).astype(np.float32)

    solver = LogisticSolver(np.zeros((2, 5, 1 if n_classes == 2 else 3)), ridge=4.0)
    solver.train(Rows(form(X), CPU), torch.tensor(y), torch.tensor(row_weights), until_epoch=100)

    for member, weights in zip(solver.weights()[0], row_weights, strict=True):
        logits = X @ member[:-1] + member[-1]
        chances = special.softmax(np.pad(logits, ((0, 0), (int(n_classes == 2), 0))), axis=1)
        peer = LogisticRegression(C=1 / 4, tol=1e-8).fit(X, y, sample_weight=weights)
        np.testing.assert_allclose(chances, peer.predict_proba(X), atol=3e-3)
