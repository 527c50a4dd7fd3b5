import numpy as np
import pytest

from detect_jax.suite import schema, voting


def ballots(votes):
    letters = {"r": "relevant", "i": "irrelevant", "a": "abstain"}
    cast = [
        (s, c, letters[v]) for c, row in enumerate(votes) for s, v in enumerate(row) if v != "-"
    ]
    seed, channel, vote = zip(*cast, strict=True)
    cases = schema.table(schema.CASES, seed=seed, channel=channel, vote=vote, oracle="confidence")
    return voting.ballots(cases, np.arange(len(votes[0])))


def test_majority_vote():
    verdicts = voting.verdicts(
        ballots(["rri-", "iiaa", "riaa", "r---", "raaa", "iiir"]), min_votes=2
    )
    assert list(verdicts.values()) == [
        "relevant",
        "spurious",
        "unknown",
        "unknown",
        "unknown",
        "spurious",
    ]
    assert voting.r_relevance(verdicts) == pytest.approx(1 / 3)
    assert voting.r_relevance({0: "unknown"}) is None


def test_the_interval_is_wide_only_where_seeds_disagree():
    assert voting.bootstrap_interval(ballots(["r" * 20] * 3 + ["i" * 20]), 2) == (0.75, 0.75)
    assert voting.bootstrap_interval(ballots(["r" * 11 + "i" * 9] * 4), 2) == (0.0, 1.0)
    assert voting.bootstrap_interval(ballots(["r-"]), 2) is None
