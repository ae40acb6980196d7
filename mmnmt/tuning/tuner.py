"""The one tuner: it decodes dev at one setting after another, and gives only a result that it has seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from mmnmt.errors import UserError, require_range
from mmnmt.evaluation.scores import AdditiveScore, MetricName
from mmnmt.log import log
from mmnmt.text.tokenizer import Tokenizer
from mmnmt.tuning.length_ratio import DEFAULT_RATIOS, TOLERANCE, LengthUnit, find_word_penalty
from mmnmt.tuning.mert import CandidatePool, Setting

if TYPE_CHECKING:
    from mmnmt.decoding import Hypothesis

_MERT_ROUNDS = 3
_LEAST_GAIN = 0.1  # of BLEU or chrF. Less is noise, and not worth decoding dev again
_HOPELESS_BLEU = 3
_STARTING_TOLERANCE = 0.02  # of the length ratio, where that is only the start for maximising


@dataclass(frozen=True)
class Goal:
    """What tuning aims at.

    Args:
        length_ratio: Wanted ratio of the translations' length to the references'. By default 0.99 in words,
            or 0.98 in subwords.
        maximize: Go on from there, to the penalty and feature weights with the highest dev BLEU or chrF.
        length_unit: What that ratio counts: the words that BLEU counts, or subwords as in the paper.
    """

    length_ratio: float | None = None
    maximize: MetricName | None = None
    length_unit: LengthUnit = "words"

    def __post_init__(self) -> None:
        if self.length_unit not in get_args(LengthUnit):
            raise UserError(f"length_unit must be words or subwords, got {self.length_unit!r}")
        if self.maximize not in (None, *get_args(MetricName)):
            raise UserError(f"maximize must be bleu or chrf, got {self.maximize!r}")
        require_range("length_ratio", self.ratio, 0.1, 10)

    @property
    def ratio(self) -> float:
        return DEFAULT_RATIOS[self.length_unit] if self.length_ratio is None else self.length_ratio


@dataclass(frozen=True)
class Trial:
    """What one setting gave on dev."""

    word_penalty: float
    weights: dict[str, float]
    length_ratio: float  # in words, as `evaluate` gives it
    subword_ratio: float
    bleu: float
    score: float | None  # BLEU or chrF, where that is maximised

    def describe(self, goal: Goal) -> str:
        subwords = f" ({self.subword_ratio:.4f} in subwords)" if goal.length_unit == "subwords" else ""
        score = f"{goal.maximize} {self.score:.2f}" if goal.maximize else f"bleu {self.bleu:.2f}"
        return (
            f"word penalty {self.word_penalty:g}, length ratio {self.length_ratio:.4f}{subwords}, dev {score}"
        )


def tune(
    decode: Callable[[Setting], Sequence[Sequence["Hypothesis"]]],
    references: Sequence[str],
    target: Tokenizer,
    weights: dict[str, float],
    goal: Goal,
) -> Trial:
    """`decode` gives dev's n-best lists, in `target`'s subwords. `weights` are a reranker's to start from."""
    bleu = AdditiveScore("bleu", references, target)
    metric = AdditiveScore("chrf", references, target) if goal.maximize == "chrf" else bleu
    reference_subwords = sum(map(len, target.encode(references)))
    pool = CandidatePool(len(references))
    trials: list[Trial] = []

    def run(setting: Setting) -> Trial:
        lists = decode(setting)
        texts = [entries[0].text for entries in lists]
        counts = bleu.total(texts)
        words, reference_words = counts[:2].tolist()
        subword_ratio = sum(len(entries[0].tokens) for entries in lists) / reference_subwords
        score = metric.score(metric.total(texts)) if goal.maximize else None
        trials.append(Trial(*setting, words / reference_words, subword_ratio, bleu.score(counts), score))
        if goal.maximize:
            pool.add(lists, setting)
        return trials[-1]

    def ratio_at(word_penalty: float) -> float:
        trial = run(Setting(word_penalty, weights))
        return trial.length_ratio if goal.length_unit == "words" else trial.subword_ratio

    tolerance = _STARTING_TOLERANCE if goal.maximize else TOLERANCE
    word_penalty, shortfall = find_word_penalty(ratio_at, goal.ratio, tolerance)
    if (best := max(trial.bleu for trial in trials)) < _HOPELESS_BLEU:
        log.warning(
            f"dev BLEU is only {best:.1f}: check that the references are these lines in {target.language}"
        )
    if not goal.maximize:
        if shortfall:
            log.warning(shortfall)
        return next(trial for trial in trials if trial.word_penalty == word_penalty)
    setting = Setting(word_penalty, weights)
    for _ in range(_MERT_ROUNDS):
        setting = pool.best_setting(setting, metric, _LEAST_GAIN)
        if any(setting == (trial.word_penalty, trial.weights) for trial in trials):
            break
        run(setting)  # the penalty also steers search, so the lists alone cannot tell its score
    return max(trials, key=lambda trial: trial.score or 0)
