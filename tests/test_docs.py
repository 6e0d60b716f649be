"""The manual's examples run, and its tables match the code. `make docs` runs the notebooks."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import skpacbayes
from skpacbayes import JointCertificate, risks

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(BLOCK.findall(page.read_text(encoding="utf-8"))), {})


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
    "F1": risks.F1(),
    "RocAuc": risks.RocAuc(),
    "BalancedError": risks.BalancedError(),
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
        set(risks.__all__) - {"Mean", "Risk", "Statement"}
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


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"))
    output = capsys.readouterr().out
    bound, error = (
        float(re.search(f"{lead} (.*?)%", output)[1]) for lead in ("error <=", "above:")
    )
    assert error < bound < 7
