"""Finding the word penalty that gives a wanted length ratio, in few decodes.

The n-best lists of one decode predict the ratio at other penalties, since a total is linear in the penalty.
Each prediction is checked by a real decode, and only a ratio that a real decode gave is ever reported.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mmnmt.decoding.hypothesis import Hypothesis
from mmnmt.log import log

DEFAULT_RATIO = 0.98
MAX_PENALTY = 5.0
MAX_DECODES = 4
TOLERANCE = 0.002
_FIRST_PENALTY = 0.5
_PENALTIES = np.arange(0, round(MAX_PENALTY * 100) + 1) / 100


@dataclass(frozen=True)
class Trial:
    word_penalty: float
    length_ratio: float
    score: float | None = None  # dev BLEU or chrF, where that was maximised


def tune_word_penalty(
    decode: Callable[[float], Sequence[Sequence[Hypothesis]]], reference_length: int, wanted: float
) -> Trial:
    """`decode` gives the dev set's n-best lists at a word penalty. Lengths are in subwords, without EOS."""
    trials: list[Trial] = []
    best_totals: list[dict[int, float]] = []  # for each sentence and length, at penalty 0
    penalty: float | None = _FIRST_PENALTY
    while penalty is not None and len(trials) < MAX_DECODES:
        lists = decode(penalty)
        trials.append(Trial(penalty, sum(len(entries[0].tokens) for entries in lists) / reference_length))
        log.debug(f"word penalty {penalty:.2f}: length ratio {trials[-1].length_ratio:.4f}")
        if abs(trials[-1].length_ratio - wanted) <= TOLERANCE:
            break
        best_totals = best_totals or [{} for _ in lists]
        for totals, entries in zip(best_totals, lists, strict=True):
            for entry in entries:
                total = entry.total - penalty * entry.length
                totals[len(entry.tokens)] = max(total, totals.get(len(entry.tokens), total))
        penalty = _next_penalty(_predicted_lengths(best_totals) / reference_length, trials, wanted)

    best = min(trials, key=lambda trial: (abs(trial.length_ratio - wanted), trial.word_penalty))
    if abs(best.length_ratio - wanted) > TOLERANCE:
        log.warning(
            f"length ratio {wanted} was not reached with a word penalty between 0 and {MAX_PENALTY:g}: "
            f"the nearest is {best.length_ratio:.4f}, at {best.word_penalty:g}"
        )
    return best


def _predicted_lengths(best_totals: Sequence[dict[int, float]]) -> np.ndarray:
    """The corpus length at each of `_PENALTIES`, if search found nothing new."""
    predicted = np.zeros(len(_PENALTIES))
    for totals in best_totals:
        lengths = np.array(list(totals))
        predicted += lengths[(np.array(list(totals.values())) + _PENALTIES[:, None] * lengths).argmax(axis=1)]
    return predicted


def _next_penalty(predicted: np.ndarray, trials: Sequence[Trial], wanted: float) -> float | None:
    """The most promising penalty between those found too short and too long, if any is left."""
    tried, ratios = np.array(sorted((trial.word_penalty, trial.length_ratio) for trial in trials)).T
    low = max(tried[ratios < wanted], default=-np.inf)
    high = min(tried[(ratios > wanted) & (tried > low)], default=np.inf)
    untried = (low < _PENALTIES) & (high > _PENALTIES)
    if not untried.any():
        return None
    # Bend the prediction through the ratios that were measured.
    errors = ratios - np.interp(tried, _PENALTIES, predicted)
    misses = (predicted + np.interp(_PENALTIES, tried, errors) - wanted)[untried]
    if high == np.inf and misses[-1] < 0:  # the lists hold nothing long enough: search must look further
        return min(round(2 * float(low) + 1, 2), MAX_PENALTY)
    if low == -np.inf and misses[0] > 0:
        return 0.0
    return float(_PENALTIES[untried][np.abs(misses).argmin()])
