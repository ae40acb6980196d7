"""The feature weights and word penalty that maximise a corpus score on the n-best lists seen so far.

After Och, Minimum Error Rate Training (2003), with a grid in place of the exact line search: a dev set
cannot tell finer settings apart.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmnmt.evaluation.scores import AdditiveScore, at_equal_length
from mmnmt.tuning.length_ratio import MAX_PENALTY

if TYPE_CHECKING:
    from mmnmt.decoding import Hypothesis

_SHARES = np.arange(21) / 20
_PENALTIES = np.arange(round(MAX_PENALTY * 20) + 1) / 20
_NEVER = -1e9  # stands for minus infinity, which a weight of 0 would turn into NaN


class Setting(NamedTuple):
    word_penalty: float
    weights: dict[str, float]  # empty for a decoder that ranks by one score


class CandidatePool:
    def __init__(self, sentences: int) -> None:
        # By sentence and text: the features, then the length.
        self._rows: list[dict[str, list[float]]] = [{} for _ in range(sentences)]

    def add(self, lists: Sequence[Sequence["Hypothesis"]], setting: Setting) -> None:
        for rows, entries in zip(self._rows, lists, strict=True):
            for entry in entries:
                features = [entry.features[name] for name in setting.weights]
                unpenalized = entry.total - setting.word_penalty * entry.length
                rows.setdefault(entry.text, [*(features or [unpenalized]), entry.length])

    def best_setting(self, start: Setting, metric: AdditiveScore, least_gain: float = 0) -> Setting:
        """Tries every share of one feature with every penalty, feature by feature, until nothing gains.

        It stays at `start` if all that gains less than `least_gain`.
        """
        table: np.ndarray = np.array(at_equal_length([list(rows.values()) for rows in self._rows]))
        features, lengths = table[..., :-1].clip(min=_NEVER), table[..., -1]  # (B, N, F), (B, N)
        counts, sentences = metric.counts([list(rows) for rows in self._rows]), np.arange(len(table))

        def score(shares: np.ndarray, penalties: np.ndarray) -> list[float]:
            totals = features @ shares + penalties[:, None, None] * lengths  # (penalties, B, N)
            return list(map(metric.score, counts[sentences, totals.argmax(axis=2)].sum(axis=1)))

        shares = np.array(list(start.weights.values()) or [1.0])
        shares, found = shares / shares.sum(), start
        at_start = score(shares, np.array([start.word_penalty]))[0]
        best, before = at_start, -np.inf
        while best > before:
            before = best
            for feature in range(len(shares) if len(shares) > 2 else 1):  # of two, one share fixes the other
                for trial in _with_each_share(shares, feature):
                    penalties = _PENALTIES[np.abs(_PENALTIES - found.word_penalty).argsort(kind="stable")]
                    scores = score(trial, penalties)
                    if max(scores) > best:
                        best, shares = max(scores), trial
                        weights = dict(zip(start.weights, trial.tolist(), strict=False))
                        found = Setting(float(penalties[np.argmax(scores)]), weights)
        return found if best - at_start >= least_gain else start


def _with_each_share(shares: np.ndarray, feature: int) -> list[np.ndarray]:
    """The others keep their proportions. The nearest come first, so that they win ties."""
    if len(shares) == 1:
        return [shares]
    is_own = np.arange(len(shares)) == feature
    others = np.where(is_own, 0, shares if shares[~is_own].any() else 1)
    nearest = sorted(_SHARES, key=lambda share: abs(share - shares[feature]))
    return [np.where(is_own, share, others / others.sum() * (1 - share)).round(4) for share in nearest]
