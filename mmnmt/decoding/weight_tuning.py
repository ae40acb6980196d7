"""Finding the feature weights and word penalty that maximise a corpus score, on cached n-best lists.

After Och, Minimum Error Rate Training (2003), with a grid in place of the exact line search: a dev set
cannot tell finer settings apart. The penalty also steers search, so each answer is checked by a real decode.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mmnmt.decoding.hypothesis import Hypothesis
from mmnmt.decoding.tuning import MAX_DECODES, MAX_PENALTY
from mmnmt.evaluation.scores import AdditiveScore, at_equal_length

_SHARES = np.arange(21) / 20
_PENALTIES = np.arange(round(MAX_PENALTY * 20) + 1) / 20
_NEVER = -1e9  # stands for minus infinity, which a weight of 0 would turn into NaN


@dataclass(frozen=True)
class Setting:
    word_penalty: float
    weights: dict[str, float]  # empty for a decoder that ranks by one score


def tune_for_score(
    decode: Callable[[Setting], Sequence[Sequence[Hypothesis]]], start: Setting, metric: AdditiveScore
) -> tuple[Setting, float, list[Hypothesis]]:
    """The best setting that was really decoded, with its score and its translations."""
    known: list[dict[str, list[float]]] = []  # by sentence and text: the features, then the length
    trials: list[tuple[Setting, float, list[Hypothesis]]] = []
    setting = start
    while all(setting != tried for tried, _, _ in trials):
        lists = decode(setting)
        best = [entries[0] for entries in lists]
        trials.append((setting, metric.score(metric.counts([[e.text] for e in best]).sum(axis=(0, 1))), best))
        if len(trials) == MAX_DECODES:
            break
        known = known or [{} for _ in lists]
        for texts, entries in zip(known, lists, strict=True):
            for entry in entries:
                texts.setdefault(entry.text, _columns(entry, setting))
        setting = _search_grid(known, setting, metric)
    return max(trials, key=lambda trial: trial[1])


def _columns(entry: Hypothesis, setting: Setting) -> list[float]:
    length = entry.features["length"]
    features = [entry.features[name] for name in setting.weights]
    return [*(features or [entry.total - setting.word_penalty * length]), length]


def _search_grid(known: Sequence[dict[str, list[float]]], start: Setting, metric: AdditiveScore) -> Setting:
    """Tries every share of one feature with every penalty, feature by feature, until nothing gains."""
    table: np.ndarray = np.array(at_equal_length([list(texts.values()) for texts in known]))
    features, lengths = table[..., :-1].clip(min=_NEVER), table[..., -1]  # (B, N, F), (B, N)
    counts, sentences = metric.counts([list(texts) for texts in known]), np.arange(len(known))

    def score(shares: np.ndarray, penalties: np.ndarray) -> list[float]:
        chosen = (features @ shares + penalties[:, None, None] * lengths).argmax(axis=2)  # (penalties, B)
        return list(map(metric.score, counts[sentences, chosen].sum(axis=1)))

    shares = np.array(list(start.weights.values()) or [1.0])
    shares, found = shares / shares.sum(), start
    best, before = score(shares, np.array([start.word_penalty]))[0], -np.inf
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
    return found


def _with_each_share(shares: np.ndarray, feature: int) -> list[np.ndarray]:
    """The others keep their proportions. The nearest come first, so that they win ties."""
    if len(shares) == 1:
        return [shares]
    is_own = np.arange(len(shares)) == feature
    others = np.where(is_own, 0, shares if shares[~is_own].any() else 1)
    nearest = sorted(_SHARES, key=lambda share: abs(share - shares[feature]))
    return [np.where(is_own, share, others / others.sum() * (1 - share)).round(4) for share in nearest]
