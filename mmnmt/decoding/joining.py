"""A line's hypotheses from those of its sentences."""

from collections.abc import Sequence
from itertools import product

from mmnmt.decoding.hypothesis import Hypothesis, best_first, first_distinct


def best_joins(lists: Sequence[list[Hypothesis]], separator: str, n_best: int) -> list[Hypothesis]:
    """Scores add up over sentences, so the N best joins grow only out of the N best shorter ones."""
    joins = lists[0][:n_best]
    for following in lists[1:]:
        pairs = (_joined(*pair, separator) for pair in product(joins, following[:n_best]))
        joins = first_distinct(best_first(pairs), n_best)
    return joins


def _joined(first: Hypothesis, second: Hypothesis, separator: str) -> Hypothesis:
    names = first.features | second.features
    return Hypothesis(
        separator.join(filter(None, [first.text, second.text])),
        first.tokens + second.tokens,
        first.log_probability + second.log_probability,
        {name: first.features.get(name, 0) + second.features.get(name, 0) for name in names},
        first.total + second.total,
    )
