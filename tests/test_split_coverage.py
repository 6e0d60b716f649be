import pytest

from benchmarks import split_coverage


def test_e_has_a_mean_of_at_most_one():
    assert split_coverage.mean_of_e(n=2, n_draws=2, depths=[1])["mean"] == pytest.approx(1 - 0.3**2)


def test_a_planted_fault_fails_the_study_that_the_search_passes():
    case = split_coverage.SETTINGS["fault-no-log-ratio"] | {"n_trials": 5}
    assert not split_coverage.measure(**case)["consistent"]
    assert split_coverage.measure(**case | {"has_fault": False})["consistent"]
