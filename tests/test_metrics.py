"""The counts that are made in bulk, against sacreBLEU's own."""

import random
from dataclasses import astuple
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from mmnmt.evaluation import metrics
from mmnmt.evaluation.metrics import Bleu, Chrf
from mmnmt.evaluation.scores import Evaluator

# Few enough to match often, with all that the tokenizers treat apart.
PARTS = [
    *"aab 1.,-'(\t\n\u00a0\u3000頭が痛い。𠮷😀",
    " ",
    " a ",
    " b ",
    "-\n",
    "&amp;",
    "&quot;",
    "<skipped>",
]
lines = st.lists(st.sampled_from(PARTS), max_size=16).map("".join)
# The hypotheses, then one to three references.
corpora = st.integers(2, 4).flatmap(
    lambda sides: st.lists(st.tuples(*[lines] * sides), min_size=1, max_size=5).map(
        lambda rows: list(zip(*rows, strict=True))
    )
)


@pytest.mark.parametrize("tokenizer", ["13a", "none", "char", "zh", "ja-mecab", None])
@given(corpus=corpora, chunk=st.sampled_from([1, 40, 10_000]))
@example(corpus=[[""], [""]], chunk=40)
@example(corpus=[["a b a", ""], ["a b a b", "a"], ["b a", ""]], chunk=40)  # both lengths are as near
@example(corpus=[["𠮷😀 a.b 1.1 -\nb", "ab"], ["𠮷😀a . b 1.1 b", "abab"]], chunk=40)
def test_each_segments_counts_are_sacrebleus(tokenizer, corpus, chunk):
    texts, *references = corpus
    theirs = BLEU(tokenize=tokenizer) if tokenizer else CHRF()
    ours = Bleu(BLEU(tokenize=tokenizer), references) if tokenizer else Chrf(references)
    expected = theirs._extract_corpus_statistics(texts, references)
    with patch.object(metrics, "_CHUNK", chunk):
        assert ours.counts(texts).tolist() == expected
        assert ours.counts([texts[-1], texts[0]], [len(texts) - 1, 0]).tolist() == [expected[-1], expected[0]]
    assert ours.signature == str(theirs.get_signature())


@given(st.lists(st.text(st.characters()), min_size=2, max_size=2))
@example(["a\ud83d\ude00", "a😀\ud83d"])  # two surrogates are not the character that they would spell
def test_any_characters_are_counted_as_by_sacrebleu(pair):
    texts, references = [" ".join(pair)], [[pair[1] + pair[0]]]
    for ours, theirs in (Bleu(BLEU(), references), BLEU()), (Chrf(references), CHRF()):
        assert ours.counts(texts).tolist() == theirs._extract_corpus_statistics(texts, references)


@pytest.mark.parametrize("seed", [None, "7"])
def test_intervals_and_p_values_are_sacrebleus_to_the_last_digit(monkeypatch, seed):
    if seed:
        monkeypatch.setenv("SACREBLEU_SEED", seed)
    draws = random.Random(0)
    *outputs, first, second = (
        [" ".join(draws.choices(["a", "bc", "d."], k=draws.randrange(12))) for _ in range(31)]
        for _ in range(5)
    )
    named, references = [(str(index), own) for index, own in enumerate(outputs)], [first, second]
    _, table = PairedTest(named, {"BLEU": BLEU(), "chrF": CHRF()}, references, test_type="bs")()
    _, bleus, chrfs = table.values()
    evaluator = Evaluator(references, "en")
    assert list(map(astuple, evaluator.compare(outputs))) == [
        (bleu.ci, bleu.p_value, chrf.ci, chrf.p_value) for bleu, chrf in zip(bleus, chrfs, strict=True)
    ]
    bleu = BLEU().corpus_score(outputs[0], references, n_bootstrap=1000)
    assert list(evaluator.bleu(outputs[0]).values()) == [bleu.score, bleu._ci, bleu.ratio]
