"""A share with its uncertainty."""

from scipy import stats


def share_with_interval(hits: int, count: int) -> list[float] | None:
    """The share, and the ends of Wilson's 95% interval. None without any trials."""
    if not count:
        return None
    interval = stats.binomtest(hits, count).proportion_ci(method="wilson")
    return [hits / count, float(interval.low), float(interval.high)]
