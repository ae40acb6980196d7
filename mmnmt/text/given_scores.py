"""Another toolkit's own score as a log-likelihood, so that it weighs as much as a rescorer's."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, linear_regression, variance
from typing import Literal

from mmnmt.text.nbest import NbestEntry

# The mean of Marian's features F0, F1 and so on; the total; or a total that is a mean over words, undone.
GivenScore = Literal["marian", "total", "total_times_length"]

_MARIAN_FEATURE = re.compile(r"F\d+")
_FEWEST_LINES = 20  # from which a trend is read


def given_score(entry: NbestEntry, kind: GivenScore) -> float:
    if kind == "marian":
        return fmean(_marian_scores(entry) or [entry.total])
    return entry.total * _length(entry) if kind == "total_times_length" else entry.total


def recognize_given_score(lists: Sequence[Sequence[NbestEntry]]) -> GivenScore:
    if all(_marian_scores(entry) for entries in lists for entry in entries):
        return "marian"
    best = [max(entries, key=lambda entry: entry.total) for entries in lists if entries]
    lengths = [math.log(_length(entry)) for entry in best]
    costs = [math.log(-entry.total) for entry in best if -math.inf < entry.total < 0]
    if len(costs) < max(len(best), _FEWEST_LINES) or len(set(lengths)) < 2:
        return "total"
    # On logarithmic axes a log-likelihood rises with length at slope 1, and a mean over words at slope 0.
    slope = linear_regression(lengths, costs).slope
    error = math.sqrt(max(0, variance(costs) / variance(lengths) - slope**2) / (len(costs) - 2))
    return "total_times_length" if slope < 0.5 and slope + 3 * error < 1 else "total"


def _marian_scores(entry: NbestEntry) -> list[float]:
    return [value for name, value in entry.features.items() if _MARIAN_FEATURE.fullmatch(name)]


def _length(entry: NbestEntry) -> int:
    return len(entry.text.split()) + 1
