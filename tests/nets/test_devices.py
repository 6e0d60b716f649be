import subprocess
import sys

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from skpacbayes import PACBayesTorchClassifier, certify
from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.tensors import available_device
from skpacbayes.model_selection import NoSplit, bound_scorer
from skpacbayes.recipes import Recipe

from ..helpers import blobs, quick

PRIORS = pytest.mark.parametrize("prior", ["learned", "random"])
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])


class Watch(TorchDispatchMode):
    """Counts what would copy from a GPU to the host, and notes each matrix product's type."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.n_reads, self.product_types = 0, set()
        for name in ("cpu", "numpy", "tolist"):
            monkeypatch.setattr(torch.Tensor, name, self._counting(getattr(torch.Tensor, name)))

    def _counting(self, method):
        def counted(tensor):
            self.n_reads += 1
            return method(tensor)

        return counted

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        self.n_reads += name in ("_local_scalar_dense", "nonzero", "equal")
        if name.endswith("mm"):
            self.product_types.add(args[-1].dtype)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "params", [{}, {"prior": "random"}, {"hidden_layer_sizes": "auto"}], ids=str
)
def test_training_reads_nothing_back_at_each_step(params, monkeypatch):
    X, y = blobs(300, 3)
    n_reads = []
    for batch_size in (150, 2):
        recipe = Recipe(pretrain_batch_size=batch_size)
        clf = quick(**params, batch_size=batch_size, recipe=recipe, pretrain_epochs=1, max_epochs=1)
        with monkeypatch.context() as patch, Watch(patch) as watch:
            clf.fit(X, y)
        n_reads.append(watch.n_reads)
    assert 0 < n_reads[1] - n_reads[0] < 150 / 5  # each fit of batch size 2 takes 150 steps or more


@PRIORS
@FORMS
def test_a_certificate_is_computed_in_float64_even_under_autocast(prior, form, monkeypatch):
    """TF32 and autocast only ever touch float32 products."""
    X, y = blobs()
    clf = quick(prior=prior).fit(form(X), y)
    expected = clf.certify(form(X), y)
    with torch.autocast("cpu", torch.bfloat16), Watch(monkeypatch) as watch:
        assert clf.certify(form(X), y) == expected
    assert watch.product_types == {torch.float64}


@pytest.mark.parametrize("name", ["cuda:1", torch.device("cuda", 1)])
@pytest.mark.parametrize(("n_gpus", "expected"), [(0, "cpu"), (1, "cuda"), (2, "cuda:1")])
def test_a_model_from_a_second_gpu_certifies_on_what_there_is(name, n_gpus, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: n_gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_gpus)
    assert available_device(name) == torch.device(expected)


def test_a_search_runs_on_dask():
    X, y = blobs()
    grid = {"lambda_grid": [[1e-4], [1e-2]], "batch_size": [32, 64]}
    serial = GridSearchCV(quick(), grid, cv=NoSplit(), scoring=bound_scorer).fit(X, y)
    spread = GridSearchCV(quick(), grid, cv=NoSplit(), scoring=bound_scorer, n_jobs=-1)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        spread.fit(X, y)
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        certificate = certify(spread.best_estimator_.set_params(n_jobs=2), X, y)
    np.testing.assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (serial, spread)))
    assert certify(spread, X, y) == certify(serial, X, y)
    assert certificate.bound == certify(serial, X, y).bound


@PRIORS
@NEEDS_CUDA
def test_cuda(prior):
    X, y = blobs(600, 3)
    clf = quick(prior=prior, device="cuda", max_epochs=30).fit(X, y)
    on_gpu, on_cpu = clf.certify(X, y), clf.set_params(device="cpu").certify(X, y)
    assert on_gpu.bound == pytest.approx(on_cpu.bound, abs=0.005)
    assert on_gpu.bound < 0.4


class Reader(nn.Module):
    """A convolution and a recurrent layer, both of which CUDA hands to cuDNN."""

    def __init__(self, n_classes):
        super().__init__()
        self.convolution, self.norm = nn.Conv1d(1, 32, 1), nn.BatchNorm1d(32)
        self.lstm = nn.LSTM(32, 8, num_layers=2, dropout=0.5, batch_first=True)
        self.head = nn.Linear(8, n_classes)

    def forward(self, x):
        return self.head(self.lstm(self.norm(self.convolution(x[:, None])).mT)[0].mean(1))


def reader(**params):
    params = {"pretrain_epochs": 3, "max_epochs": 2, "keep": "draw", "random_state": 0} | params
    return PACBayesTorchClassifier(lambda shape, n_classes: Reader(n_classes), **params)


def test_a_recurrent_layers_gradient_is_taken_in_training_mode_as_cudnn_demands(monkeypatch):
    calls, forward = set(), nn.LSTM.forward

    def watched(lstm, x):
        calls.add((torch.is_grad_enabled(), lstm.training, lstm.dropout))
        return forward(lstm, x)

    monkeypatch.setattr(nn.LSTM, "forward", watched)
    X, y = blobs()
    module, _ = reader(prior="random").fit(X, y).derandomize(X, y)
    assert calls == {(True, True, 0.0), (False, False, 0.5)}
    assert (module.lstm.training, module.lstm.dropout) == (False, 0.5)


_FLAGS_SCRIPT = """
import torch
from torch import backends
from torch.backends import cuda, cudnn
from skpacbayes._nets.module.running import cuda_kernels

def read():
    found = [cudnn.enabled, cudnn.benchmark, torch.are_deterministic_algorithms_enabled()]
    for name in ("cuda.matmul", "cudnn", "cudnn.conv", "cudnn.rnn", "backends.mkldnn.matmul"):
        for flag in ("allow_tf32", "fp32_precision"):
            try:
                found.append(getattr(eval(name), flag))
            except (RuntimeError, AttributeError) as error:
                found.append(type(error))
    return found

def read_under_each_parent():
    found = [read()]
    if torch.__version__ >= "2.9":
        parent, backends.fp32_precision = backends.fp32_precision, "ieee"
        found.append(read())
        backends.fp32_precision = parent
    return found

changes = ["cudnn.benchmark = True"]
if torch.__version__ >= "2.9":
    changes += ["backends.fp32_precision = 'tf32'", "backends.fp32_precision = 'none'"]
changes += ["cuda.matmul.allow_tf32 = True", "torch.set_float32_matmul_precision('medium')"]
for change in changes:
    exec(change)
    before = read_under_each_parent()
    with cuda_kernels(torch.device("cuda"), full_precision=True):
        assert read()[:4] == [False, False, True, False], change
        assert read().count(RuntimeError) <= before[0].count(RuntimeError), change
    assert read_under_each_parent() == before, change
    with cuda_kernels(torch.device("cpu"), full_precision=True):
        assert read() == before[0], change
"""


def test_cuda_is_asked_for_repeatable_float32_and_then_left_as_it_was():
    """It runs in a process of its own, as not all of torch's flags can be put back."""
    subprocess.run([sys.executable, "-c", _FLAGS_SCRIPT], check=True)


@PRIORS
@NEEDS_CUDA
def test_a_module_on_cuda_repeats_and_scores_as_its_cpu_export_does(prior):
    X, y = blobs(600, 3)
    clf = reader(prior=prior, device="cuda").fit(X, y)
    assert digest(clf) == digest(reader(prior=prior, device="cuda").fit(X, y))
    module, certificate = clf.derandomize(X, y)
    rows = X.astype(np.float32)
    on_cpu = module(torch.tensor(rows)).detach().numpy()
    (on_gpu,) = clf._model.predictor.logits(rows)
    np.testing.assert_allclose(on_gpu[0], on_cpu, atol=1e-5)  # TF32 is good to about 1e-3
    wrong = np.delete(on_cpu.argmax(1) != y, clf.prior_indices_)
    assert certificate.empirical_risk == pytest.approx(wrong.mean())
