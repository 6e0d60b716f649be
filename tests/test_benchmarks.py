"""Quick, seeded forms of the studies, and the docs' tables against the saved results."""

from pathlib import Path

import pytest
from scipy import stats

from benchmarks import common, coverage, papers, tables
from benchmarks.reports import reproductions
from benchmarks.reports.cells import up

from .helpers import write_small_mnist


def test_all_sound_settings_together_are_rarely_false():
    """A gross leak in any one setting fails, and so does a slight one in all."""
    sound = [case for case in coverage.SETTINGS.values() if not case["leak"]]
    results = [coverage.measure(n_trials=2, **case) for case in sound]
    for delta in coverage.DELTAS:
        n_false = sum(round(2 * result[f"false at {delta}"]) for result in results)
        assert n_false <= stats.binom.isf(0.001, 2 * len(sound), delta)
    for result in results:
        assert not result["flagged"]
        assert result["margin at 0.05"] > -0.05
        assert result["margin at 0.3"] < 0.5  # a trivial bound would pass any study


@pytest.mark.parametrize(("name", "n_trials"), [("fixed-learned", 50), ("recall", 150)])
def test_the_tightest_settings_use_most_of_delta_and_no_more(name, n_trials):
    """At δ = 0.5 few trials are needed: half again as many false bounds would show."""
    result = coverage.measure(n_trials=n_trials, deltas=[0.5], **coverage.SETTINGS[name])
    assert result["consistent"]
    assert result["false at 0.5"] > 0.2


@pytest.mark.parametrize("name", [name for name, case in coverage.SETTINGS.items() if case["leak"]])
def test_a_planted_leak_fails_the_study(name):
    result = coverage.measure(n_trials=20, deltas=[0.05], **coverage.SETTINGS[name])
    assert not result["consistent"]
    assert result["flagged"] == 1 or name == "leak-subjects"  # which only the user can know of


@pytest.mark.parametrize("study", tables.STUDIES)
def test_the_docs_show_the_saved_results(study):
    assert (tables.GENERATED / f"{study}.md").read_text(encoding="utf-8") == tables.render(study)
    assert "not run" not in tables.render(study)


def readme_row(start):
    lines = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8").splitlines()
    (row,) = [line for line in lines if line.startswith("|") and start in line]
    return [cell.strip() for cell in row.split("|") if cell.strip()]


@pytest.mark.parametrize(
    ("start", "study"),
    [("no part in", "unseen"), ("classifier was", "rivals"), ("regressor was", "regression")],
)
def test_the_readme_repeats_the_saved_medians(start, study):
    first_rows = tables.render(study).splitlines()[2:4]
    assert readme_row(start)[1:] == [row.split(" | ")[1] for row in first_rows]


@pytest.mark.parametrize("start", ["| `PACBayesCV` |", "a 50/50 hold-out", "randomised too"])
def test_the_readme_repeats_the_saved_gains_of_cross_validation(start):
    assert f"| {' | '.join(readme_row(start))} |" in tables.render("cross-validation").splitlines()


@pytest.mark.parametrize(
    ("start", "study", "names"),
    [
        ("on pixels", "tightness", "images-mnist-random images-binary images-fashion-random"),
        ("on `Wavelets`", "images", "wavelets-mnist wavelets-binary wavelets-fashion"),
        ("a small CNN", "images", "learned-mnist learned-fashion"),
    ],
)
def test_the_readme_repeats_the_saved_bounds_on_images(start, study, names):
    saved = map(common.load_results(study).get, names.split())
    assert readme_row(start)[2:] == [f"{up(r['bound'])} ({r['test_error']:.3f})" for r in saved]


@pytest.mark.parametrize(("paper", "n_rows"), [("dziugaite-roy", 14), ("xin", 12)])
def test_a_paper_is_reproduced_and_resumes(paper, n_rows, tmp_path, capsys, monkeypatch):
    write_small_mnist(tmp_path / "mnist")
    arguments = [
        paper,
        "--quick",
        "--data",
        str(tmp_path),
        "--out",
        str(tmp_path),
        "--device",
        "cpu",
    ]
    measure, calls = papers.measure, []

    def interrupted(*args, **settings):
        calls.append(settings)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return measure(*args, **settings)

    monkeypatch.setattr(papers, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        papers.main(arguments)
    assert len(common.load_results(paper, tmp_path)) == 3
    papers.main(arguments)
    assert len(calls) == n_rows + 1
    assert "not run" not in capsys.readouterr().out
    saved = common.load_results(paper, tmp_path)
    assert len(saved) == n_rows
    for name, row in saved.items():
        assert row["rigorous"] != name.endswith("report")
    if paper == "xin":
        reproductions.draw_xins_figures(
            common.load_results("xin", tmp_path), tmp_path / "figures.png"
        )
        assert (tmp_path / "figures.png").read_bytes().startswith(b"\x89PNG")
