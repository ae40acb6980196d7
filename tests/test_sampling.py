"""Stochastic beam search against the exact law of sampling without replacement."""

from collections import Counter
from statistics import fmean

import pytest
from toys import END, table_model

from mmnmt import Translator
from mmnmt.decoding import StochasticBeam

DRAWS = 4_000  # a rate's standard error is at most 0.008
# "a b c" has .5, "a d" .3 and "e" .2. Spare pieces put "e" in another block of the vocabulary.
PIECES = [*"abcd", *(f"spare{index}" for index in range(40)), "e"]
TABLE = {"": {"a": 0.8, "e": 0.2}, "a": {"b": 0.625, "d": 0.375}, "a b": {"c": 1}}
TRUTH = {"a b c": 0.5, "a d": 0.3, "e": 0.2}


def draw(table=TABLE, beam_size=2, seed=0, count=DRAWS, word_penalty=0, **options):
    decoder = StochasticBeam(beam_size=beam_size, **options)
    translator = Translator.load(
        [table_model(PIECES, table)], decoder, seed=seed, batch_size=2000, word_penalty=word_penalty
    )
    return translator.n_best(["x"] * count, beam_size)


def rates(texts, count=DRAWS):
    return {text: times / count for text, times in Counter(texts).items()}


def test_first_draws_and_inclusion_rates():
    lists = draw()
    assert all(len({entry.text for entry in entries}) == 2 for entries in lists)
    assert rates(entries[0].text for entries in lists) == pytest.approx(TRUTH, abs=0.025)
    included = rates(entry.text for entries in lists for entry in entries)
    assert included == pytest.approx({"a b c": 0.839, "a d": 0.675, "e": 0.486}, abs=0.025)


def test_seeds_are_as_independent_as_lines():
    firsts = [draw(seed=seed, count=1)[0][0].text for seed in range(400)]
    assert rates(firsts, 400) == pytest.approx(TRUTH, abs=0.075)


def test_successive_calls_are_independent_and_a_seed_repeats_the_series():
    def series():
        translator = Translator.load([table_model(PIECES, TABLE)], StochasticBeam(beam_size=1), seed=3)
        return [translator.translate(["x"])[0] for _ in range(400)]

    assert rates(first := series(), 400) == pytest.approx(TRUTH, abs=0.075) and first == series()


def test_importance_weights_are_unbiased():
    lists = draw()
    for text, probability in TRUTH.items():
        weights = [
            sum(entry.features["weight"] for entry in entries if entry.text == text) for entries in lists
        ]
        assert fmean(weights) == pytest.approx(probability, abs=0.025)


def test_each_step_is_renormalised_after_temperature_and_bans():
    table = {"": {END: 0.5, "a": 0.4, "e": 0.1}, "a": {END: 0.75, "b": 0.25}}
    lists = draw(table, temperature=0.5)
    expected = {"a": 16 / 17 * 0.9, "a b": 16 / 17 * 0.1, "e": 1 / 17}
    assert rates(entries[0].text for entries in lists) == pytest.approx(expected, abs=0.02)
    own = {entry.text: 2.718281828**entry.log_probability for entries in lists for entry in entries}
    assert own == pytest.approx({"a": 0.3, "a b": 0.1, "e": 0.1}, abs=1e-5)  # still the model's own


def test_only_the_seed_changes_a_sample():
    assert draw(count=50) == draw(count=50, word_penalty=3) != draw(count=50, seed=1)
