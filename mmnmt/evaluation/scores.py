"""Corpus scores by sacreBLEU, with the tokenizer that the target language needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from sacrebleu.metrics import BLEU

from mmnmt.errors import UserError
from mmnmt.evaluation.bootstrap import interval, p_value, resampled_scores
from mmnmt.evaluation.metrics import Bleu, Chrf, Metric, References
from mmnmt.text.languages import CHINESE_SCRIPTS, has_spaces, language_code, script
from mmnmt.text.lines import check_aligned
from mmnmt.text.tokenizer import Tokenizer
from mmnmt.text.word_rules import WordRules

Item = TypeVar("Item")
MetricName = Literal["bleu", "chrf"]

_MECAB = {"Jpan": "ja-mecab", "Kore": "ko-mecab"}


def bleu_metric(language: str, pretokenized: bool) -> BLEU:
    if pretokenized:
        tokenizer = "none"
    elif script(language) in CHINESE_SCRIPTS:
        tokenizer = "zh"
    else:
        tokenizer = _MECAB.get(script(language), "13a" if has_spaces(language) else "char")
    try:
        return BLEU(tokenize=tokenizer, force=True)
    except RuntimeError:
        raise UserError(
            f"BLEU needs the {tokenizer} tokenizer: pip install 'sacrebleu[{language_code(language)}]'"
        ) from None


def paper_bleu(translations: Sequence[str], references: References, rules: WordRules) -> float:
    """BLEU on the words and truecasing that a model was trained on."""
    words, *reference_words = (list(map(rules.tokenized, lines)) for lines in (translations, *references))
    bleu = Bleu(bleu_metric(rules.language, pretokenized=True), reference_words)
    return _corpus_score(bleu, bleu.counts(words))


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    length_ratio: float  # in BLEU's words
    bleu_signature: str
    chrf_signature: str
    paper_bleu: float | None = None


@dataclass(frozen=True)
class Comparison:
    """By paired bootstrap. An interval is the half-width at 95%. The baseline has no p-values."""

    bleu_interval: float
    bleu_p_value: float | None
    chrf_interval: float
    chrf_p_value: float | None


def at_equal_length(lists: Sequence[Sequence[Item]]) -> list[list[Item]]:
    """A short list is repeated to the length of the longest, which changes no maximum."""
    width = max(map(len, lists))
    return [[items[index % len(items)] for index in range(width)] for items in lists]


class AdditiveScore:
    """BLEU or chrF from counts that add up over sentences, so that trying a choice of texts is cheap."""

    def __init__(self, name: MetricName, references: Sequence[str], target: Tokenizer) -> None:
        self._metric = (
            Bleu(bleu_metric(target.language, target.pretokenized), [references])
            if name == "bleu"
            else Chrf([references])
        )
        self._known: list[dict[str, np.ndarray]] = [{} for _ in references]  # by sentence and text

    def counts(self, lists: Sequence[Sequence[str]]) -> np.ndarray:
        """(sentences, texts, counts), for the lists `at_equal_length`."""
        rows = list(zip(at_equal_length(lists), self._known, strict=True))
        new = [
            (text, sentence)
            for sentence, (texts, known) in enumerate(rows)
            for text in dict.fromkeys(texts)
            if text not in known
        ]
        if new:
            for (text, sentence), own in zip(new, self._metric.counts(*zip(*new, strict=True)), strict=True):
                self._known[sentence][text] = own
        return np.array([[known[text] for text in texts] for texts, known in rows])

    def total(self, texts: Sequence[str]) -> np.ndarray:
        """The counts for one text a sentence. BLEU's begin with the texts' and the references' lengths."""
        return self.counts([[text] for text in texts]).sum(axis=(0, 1))

    def score(self, total: np.ndarray) -> float:
        return self._metric.score(total.tolist())

    def oracle(self, lists: Sequence[Sequence[str]]) -> float:
        """The score after each sentence in turn has changed its first text for the one that helps most."""
        counts = self.counts(lists)
        total = counts[:, 0].sum(axis=0)
        for own in counts:
            total = max(total - own[0] + own, key=self.score)
        return self.score(total)


class Evaluator:
    """Scores any number of outputs against the same references, which are tokenized once."""

    def __init__(self, references: References, language: str, pretokenized: bool = False) -> None:
        if not all(any(line.strip() for line in lines) for lines in references):
            raise UserError("a reference holds no text")
        self._line_count = len(references[0])
        self._bleu, self._chrf = Bleu(bleu_metric(language, pretokenized), references), Chrf(references)

    def score(self, translations: Sequence[str]) -> Scores:
        counts = self._counts(self._bleu, translations)
        return Scores(
            _corpus_score(self._bleu, counts),
            _corpus_score(self._chrf, self._counts(self._chrf, translations)),
            _length_ratio(counts),
            self._bleu.signature,
            self._chrf.signature,
        )

    def bleu(self, translations: Sequence[str]) -> dict[str, float]:
        """With its 95% interval by bootstrap, and its length ratio."""
        counts = self._counts(self._bleu, translations)
        return {
            "bleu": _corpus_score(self._bleu, counts),
            "bleu_interval": interval(*resampled_scores(self._bleu, [counts])),
            "length_ratio": _length_ratio(counts),
        }

    def compare(self, outputs: Sequence[Sequence[str]]) -> list[Comparison]:
        """Test each output against the first, with sacreBLEU's 1,000 resamples and its fixed seed."""
        bleus, chrfs = (self._test(metric, outputs) for metric in (self._bleu, self._chrf))
        return [Comparison(*bleu, *chrf) for bleu, chrf in zip(bleus, chrfs, strict=True)]

    def _test(self, metric: Metric, outputs: Sequence[Sequence[str]]) -> Iterator[tuple[float, float | None]]:
        """Each output's interval and p-value."""
        counts = [self._counts(metric, output) for output in outputs]
        baseline, *others = resampled_scores(metric, counts)
        yield interval(baseline), None
        for output, own, scores in zip(outputs[1:], counts[1:], others, strict=True):
            difference = _corpus_score(metric, own) - _corpus_score(metric, counts[0])
            # sacreBLEU would call no difference at all significant.
            yield interval(scores), 1.0 if output == outputs[0] else p_value(scores, baseline, difference)

    def _counts(self, metric: Metric, translations: Sequence[str]) -> np.ndarray:
        check_aligned(["the translation", "the reference"], [len(translations), self._line_count])
        return metric.counts(translations)


def _corpus_score(metric: Metric, counts: np.ndarray) -> float:
    return metric.score(counts.sum(axis=0).tolist())


def _length_ratio(bleu_counts: np.ndarray) -> float:
    words, reference_words = bleu_counts[:, :2].sum(axis=0).tolist()
    return words / reference_words if reference_words else 0.0
