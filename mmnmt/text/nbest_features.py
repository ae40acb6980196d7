"""Which features of an n-best list are log-likelihoods, whichever toolkit wrote it."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, linear_regression, variance
from typing import Literal

from mmnmt.log import log
from mmnmt.text.nbest import NbestEntry

# Another toolkit's log-likelihood: the mean of Marian's features F0, F1 and so on; the total as it is; or a
# total that is a mean over words, multiplied out. Only a sum over words weighs as much as a rescorer's score.
GivenScore = Literal["marian", "total", "total_times_length"]

_OWN_FEATURE = re.compile(r"(given|(reverse_)?(l2r|r2l))(_\d+)?")
_MARIAN_FEATURE = re.compile(r"F\d+")
_FEWEST_LINES = 20  # from which a trend is read


class ListFeatures:
    def __init__(self, lists: Sequence[Sequence[NbestEntry]], given: GivenScore | None) -> None:
        # All but the placeholders that `predict` writes for blank lines.
        self._entries = [entry for entries in lists for entry in entries if entry.features != {"length": 0}]
        first = self._entries[0].features if self._entries else {}
        self.names = [name for name in first if all(name in entry.features for entry in self._entries)]
        self._own = list(filter(_OWN_FEATURE.fullmatch, self.names))
        self.log_likelihoods = self._own or ["given"]
        self.given = given or ("total" if self._own else _recognize(lists))

    def of(self, entry: NbestEntry) -> dict[str, float]:
        features = {name: entry.features.get(name, -math.inf) for name in self.names}
        if self._own:
            return features | {"length": max(0, features.get("length", 0))}
        total = entry.total * _length(entry) if self.given == "total_times_length" else entry.total
        given = fmean(_marian_scores(entry) or [total]) if self.given == "marian" else total
        return features | {"given": given, "length": 0}  # another toolkit's length counts other subwords

    @property
    def word_penalty(self) -> float | None:
        """The one that the list was made with, if it is mmnmt's and its totals show it."""
        if "given" in self.log_likelihoods or "length" not in self.names:
            return None
        penalties = [
            (entry.total - fmean(entry.features[name] for name in self._own)) / entry.features["length"]
            for entry in self._entries
            if entry.features["length"]
        ]
        return (
            max(0.0, round(penalties[0], 4)) if penalties and max(penalties) - min(penalties) < 1e-4 else None
        )


def _recognize(lists: Sequence[Sequence[NbestEntry]]) -> GivenScore:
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
    if slope > 0.5 or slope + 3 * error > 1:
        return "total"
    log.info("the list's totals are means over words, so they are multiplied by the length (--given)")
    return "total_times_length"


def _marian_scores(entry: NbestEntry) -> list[float]:
    return [value for name, value in entry.features.items() if _MARIAN_FEATURE.fullmatch(name)]


def _length(entry: NbestEntry) -> int:
    return len(entry.text.split()) + 1
