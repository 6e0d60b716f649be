import numpy as np
from scipy import stats

from skpacbayes._proof.markov import draw_uniform, keyed_generator


def test_one_seed_gives_a_uniform_number_over_data_sets():
    drawn = np.array([draw_uniform(0, str(digest)) for digest in range(2000)])
    assert drawn.min() == 0.2
    assert stats.binomtest(int((drawn == 0.2).sum()), 2000, 0.2).pvalue > 0.001
    assert stats.kstest(drawn[drawn > 0.2], stats.uniform(0.2, 0.8).cdf).pvalue > 0.001


def test_each_part_of_the_key_changes_the_stream():
    keys = [(0, "a", "x"), (1, "a", "x"), (0, "b", "x"), (0, "a", "y"), (0, "a", "x")]
    assert len({keyed_generator(*key).random() for key in keys}) == 4
