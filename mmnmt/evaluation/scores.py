"""Corpus scores by sacreBLEU, with the tokenizer that the target language needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeVar

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from mmnmt.errors import UserError
from mmnmt.text.languages import CHINESE_SCRIPTS, has_spaces, language_code, script
from mmnmt.text.lines import check_aligned
from mmnmt.text.tokenizer import Tokenizer
from mmnmt.text.word_rules import WordRules

Item = TypeVar("Item")
MetricName = Literal["bleu", "chrf"]
References = Sequence[Sequence[str]]  # one or more whole translations of a test set

_MECAB = {"Jpan": "ja-mecab", "Kore": "ko-mecab"}


def bleu_metric(language: str, pretokenized: bool, references: References | None = None) -> BLEU:
    if pretokenized:
        tokenizer = "none"
    elif script(language) in CHINESE_SCRIPTS:
        tokenizer = "zh"
    else:
        tokenizer = _MECAB.get(script(language), "13a" if has_spaces(language) else "char")
    try:
        return BLEU(tokenize=tokenizer, force=True, references=references)
    except RuntimeError:
        raise UserError(
            f"BLEU needs the {tokenizer} tokenizer: pip install 'sacrebleu[{language_code(language)}]'"
        ) from None


def paper_bleu(translations: Sequence[str], references: References, rules: WordRules) -> float:
    """BLEU on the words and truecasing that a model was trained on."""
    words, *reference_words = (list(map(rules.tokenized, lines)) for lines in (translations, *references))
    return bleu_metric(rules.language, pretokenized=True).corpus_score(words, reference_words).score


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
        self._metric = bleu_metric(target.language, target.pretokenized) if name == "bleu" else CHRF()
        self._references = references
        # This method, and the one in `score`, are what sacreBLEU's own significance tests call.
        extract = self._metric._extract_corpus_statistics
        self._count = cache(lambda text, reference: extract([text], [[reference]])[0])

    def counts(self, lists: Sequence[Sequence[str]]) -> np.ndarray:
        """(sentences, texts, counts), for the lists `at_equal_length`."""
        rows = zip(at_equal_length(lists), self._references, strict=True)
        return np.array([[self._count(text, reference) for text in texts] for texts, reference in rows])

    def total(self, texts: Sequence[str]) -> np.ndarray:
        """The counts for one text a sentence. BLEU's begin with the texts' and the references' lengths."""
        return self.counts([[text] for text in texts]).sum(axis=(0, 1))

    def score(self, total: np.ndarray) -> float:
        return float(self._metric._compute_score_from_stats(total.tolist()).score)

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
        self._bleu = bleu_metric(language, pretokenized, references)
        self._chrf = CHRF(references=references)

    def score(self, translations: Sequence[str]) -> Scores:
        check_aligned(["the translation", "the reference"], [len(translations), self._line_count])
        bleu = self._bleu.corpus_score(translations, None)
        return Scores(
            bleu.score,
            self._chrf.corpus_score(translations, None).score,
            bleu.sys_len / bleu.ref_len,
            str(self._bleu.get_signature()),
            str(self._chrf.get_signature()),
        )

    def bleu(self, translations: Sequence[str]) -> dict[str, float]:
        """With its 95% interval by bootstrap, and its length ratio."""
        bleu = self._bleu.corpus_score(translations, None, n_bootstrap=1000)
        return {"bleu": bleu.score, "bleu_interval": float(bleu._ci), "length_ratio": bleu.ratio}

    def compare(self, outputs: Sequence[Sequence[str]]) -> list[Comparison]:
        """Test each output against the first, with sacreBLEU's 1,000 resamples and its fixed seed."""
        named = [(str(index), output) for index, output in enumerate(outputs)]
        metrics = {"BLEU": self._bleu, "chrF": self._chrf}
        _, table = PairedTest(named, metrics, None, test_type="bs")()
        _, bleus, chrfs = table.values()
        comparisons: list[Comparison] = []
        for output, bleu, chrf in zip(outputs, bleus, chrfs, strict=True):
            if comparisons and output == outputs[0]:
                bleu.p_value = chrf.p_value = 1.0  # sacreBLEU would call no difference at all significant
            comparisons.append(Comparison(float(bleu.ci), bleu.p_value, float(chrf.ci), chrf.p_value))
        return comparisons
