"""The manual's examples run, and its tables and figures match the code."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

import skpacbayes
from notebooks import refresh
from skpacbayes import JointCertificate, bounds, risks

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples_in(page):
    return "\n".join(BLOCK.findall(page.read_text(encoding="utf-8")))


PAGES = list(filter(examples_in, [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples_in(page), {})


def table_under(heading, page):
    """Return the first table under a heading, as a dict for each row."""
    section = (ROOT / page).read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].replace("`", "").splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def outcome_of(model, X, y, **options):
    try:
        result = skpacbayes.certify(model, X, y, **options)
    except ValueError as error:
        assert re.search("is proved with|owe nothing|needs fresh rows", str(error))
        return "refused"
    assert result.rigorous
    one = next(iter(result.values())) if isinstance(result, JointCertificate) else result
    if "baseline" not in options:
        return "yes"
    return "two bounds" if one.arithmetic["rule"] == "difference" else "paired"


CLASSIFIER_RISKS = {
    '"error"': "error",
    "ClassError": risks.ClassError(),
    "PredictionError": risks.PredictionError(),
    "FalseAlarm": risks.FalseAlarm(),
    "F1": risks.F1(),
    "MacroF1": risks.MacroF1(),
    "RocAuc": risks.RocAuc(),
    "BalancedError": risks.BalancedError(),
    "TopK": risks.TopK(1),
    "Brier": risks.Brier(),
    "GroupError": risks.GroupError(lambda X: X[:, 1] > 0),
    "Gap": risks.Gap(lambda X: X[:, 1] > 0),
    "Cost": risks.Cost([[0, 1], [5, 0]]),
    "Loss": risks.Loss(np.less, 0, 1),
    "Loss(scores=True)": risks.Loss(lambda y, p: (p[:, 1] - y) ** 2, 0, 1, scores=True),
}
REGRESSOR_RISKS = {
    "ErrorQuantile": risks.ErrorQuantile(0.5),
    "Tolerance": risks.Tolerance(1),
    "MeanError": risks.MeanError(2),
}


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_table_of_what_is_proved(is_regression):
    table = table_under("What is proved, and what is refused", "docs/guide/risks.md")
    documented = {row.pop("risk"): row for row in table}
    assert (
        set(risks.__all__) - {"ByGroup", "Mean", "Risk", "Statement"}
        <= documented.keys()
        == {*CLASSIFIER_RISKS, *REGRESSOR_RISKS}
    )
    rng = np.random.default_rng(0)
    X, X_new = rows = rng.standard_normal((2, 200, 2))
    targets = rows[..., 0] + 0.3 * rng.standard_normal((2, 200))
    y, y_new = targets if is_regression else (targets > 0).astype(int)
    ours = skpacbayes.PACBayesMLPRegressor if is_regression else skpacbayes.PACBayesMLPClassifier
    learned, random = (
        ours([], prior=prior, pretrain_epochs=5, max_epochs=5, random_state=0).fit(X, y)
        for prior in ("learned", "random")
    )
    other = (Ridge() if is_regression else LogisticRegression()).fit(X, y)
    options = {
        "subjects=": {"subjects": np.arange(200) // 2},
        "sample_weight=": {"sample_weight": rng.uniform(1, 2, 200), "max_weight": 2},
        "baseline=": {"baseline": learned},
    }
    for name, risk in (REGRESSOR_RISKS if is_regression else CLASSIFIER_RISKS).items():
        found = {
            "learned prior": outcome_of(learned, X, y, risk=risk),
            "random prior": outcome_of(random, X, y, risk=risk),
        }
        for column, given in options.items():
            found[column] = outcome_of(other, X_new, y_new, risk=risk, holdout=True, **given)
        assert found == documented[name], name


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert set(re.findall(r":: skpacbayes\.(\w+)", text)) >= set(skpacbayes.__all__)
    for name, members in re.findall(r"autoclass:: skpacbayes\.(\w+)\n +:members: (.+)", text):
        methods = {
            key
            for key, value in inspect.getmembers(getattr(skpacbayes, name), inspect.isroutine)
            if not key.startswith("_") and value.__module__.startswith("skpacbayes")
        }
        assert set(members.split(", ")) == methods, name


def test_the_map_names_files_and_parts_that_exist():
    text = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    package = ROOT / "skpacbayes"
    for path in re.findall(r"`([\w/]+(?:\.py|/))`", text):
        assert any((folder / path).exists() for folder in (ROOT, package, package / "_proof")), path
    readings = re.findall(r"^\| `([\w/]+\.py)` \| (.*?) \|", text, re.MULTILINE)
    assert len(readings) > 20
    for path, parts in readings:
        defined = re.findall(r"(?:def|class) (\w+)", (package / path).read_text(encoding="utf-8"))
        named = ".".join(re.findall("`(.*?)`", parts))
        assert set(re.findall(r"\w+", named)) <= set(defined), path


def test_the_chance_of_passing_by_looking_again_and_again():
    chances = np.ones(1)  # of each count of mistakes, among the runs that have not passed yet
    for n in range(25, 1001, 25):
        chances = np.convolve(chances, stats.binom.pmf(np.arange(26), 25, 0.05))
        counts = np.arange(n // 20 + 1)
        chances[[k for k in counts if bounds.clopper_pearson(k, n, 0.05) <= 0.05]] = 0
    page = (ROOT / "docs" / "guide" / "predictions.md").read_text(encoding="utf-8")
    assert f"passes {1 - chances.sum():.0%} of the time" in " ".join(page.split())


WITHOUT_TORCH = """
import sys

class NotInstalled:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NotInstalled())
for example in sys.argv[1:]:
    exec(example, {})
"""


def test_the_guides_first_part_needs_no_torch(tmp_path):
    index = (ROOT / "docs" / "guide" / "index.md").read_text(encoding="utf-8")
    names = re.search(r"Any model\n:maxdepth: 1\n(.*?)```", index, re.DOTALL)[1].split()
    examples = [examples_in(ROOT / "docs" / "guide" / f"{name}.md") for name in names]
    command = [sys.executable, "-c", WITHOUT_TORCH, *examples]
    subprocess.run(command, check=True, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)})


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_small_and_clean_output(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 100_000
    # A warning would name a file of the machine that ran it.
    assert all(output.get("name") != "stderr" for output in refresh.outputs_of(notebook))


@pytest.mark.parametrize(
    ("fresh", "is_stale"),
    [
        ("error <= 10.1%, on 1,000 rows:\n  9 of 76 wrong, KL -0.4, model 0123456789ab", False),
        ("loss <= 9.5%, on 1,000 rows: 7 of 76 wrong, KL 0.1, model ba9876543210", True),
        ("error <= 19.5%, on 1,000 rows: 14 of 76 wrong, KL 0.1, model ba9876543210", True),
        ("", True),
    ],
)
def test_a_notebook_is_stale_if_more_than_rounding_has_changed(fresh, is_stale):
    stored = "error <= 9.5%, on 1,000 rows: 7 of 76 wrong, KL 0.1, model ba9876543210"
    assert bool(refresh.staleness(stored, fresh)) == is_stale


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"))
    output = capsys.readouterr().out
    bound, error = (
        float(re.search(f"{lead} (.*?)%", output)[1]) for lead in ("error <=", "above:")
    )
    assert error < bound < 7
