import itertools

import numpy as np
import pytest

from detect_jax.judges.base import Vote
from detect_jax.suite.judging import votes_needed


@pytest.mark.parametrize("min_votes", [1, 2, 3])
def test_stopping_early_never_changes_a_verdict(min_votes):
    def verdict(votes):
        ayes, noes = votes.count("relevant"), votes.count("irrelevant")
        return np.sign(ayes - noes) * (ayes + noes >= min_votes)

    for count in range(7):
        for votes in itertools.product(map(str, Vote), repeat=count):
            asked = 0
            while more := votes_needed(list(votes[:asked]), count - asked, min_votes):
                asked += more
            assert verdict(votes[:asked]) == verdict(votes)
    assert votes_needed([], 9, min_votes) == 5 and votes_needed(["relevant"] * 5, 4, min_votes) == 0
