"""Beam and greedy search against enumeration, a plain reference and worked examples."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._pytree import tree_map_only
from toys import END, enumerate_all, pipeline, plain_beam, random_members, random_table, table_model

from mmnmt import Translator, UserError
from mmnmt.decoding import Beam, BidirectionalRerank, Greedy, Source, StochasticBeam
from mmnmt.networks import Selection
from mmnmt.runtime.packed import PackedLinear
from mmnmt.runtime.shortlist import Columns
from mmnmt.search.beam import BeamSearch
from mmnmt.search.ensemble import Ensemble
from mmnmt.search.gumbel import ByGumbel
from mmnmt.search.length import LengthScore
from mmnmt.search.ranking import ByScore
from mmnmt.search.top_k import block_top_k
from mmnmt.text.subwords import BOS, EOS

LETTERS = list("abcdefgh")
TEAMS = [("lstm", 1), ("lstm", 3), ("transformer", 1), ("mixed", 2)]


def n_best(models, n, decoder=None, **options):
    translator = Translator.load(models, decoder or Beam(beam_size=n), **{"word_penalty": 0} | options)
    return translator.n_best(["x"], n)[0]


def assert_same(hypotheses, expected):
    assert [entry.text for entry in hypotheses] == [text for text, _ in expected]
    assert [entry.total for entry in hypotheses] == pytest.approx([total for _, total in expected], abs=1e-4)


@pytest.mark.parametrize(("penalty", "exponent"), [(0, 0), (0.7, 0), (0, 0.8)])
def test_a_beam_wide_enough_equals_enumeration(penalty, exponent):
    table = random_table("abc", seed=1)
    expected = enumerate_all(
        table, "abc", 4, lambda total, length: total / length**exponent + penalty * length
    )
    decoder = Beam(beam_size=len(expected), max_length=4)
    found = n_best(
        [table_model("abc", table)], 120, decoder, word_penalty=penalty, length_normalization=exponent
    )
    assert len(found) == 120
    assert_same(found, expected)


@given(
    seed=st.integers(0, 10_000),
    types=st.sampled_from([2, 5, 70]),
    width=st.integers(1, 6),
    min_length=st.integers(1, 3),
    penalty=st.sampled_from([0, 0.3, 1.5]),
    gap=st.sampled_from([0, 1.0]),
    members=st.integers(1, 3),
)
def test_a_narrow_beam_equals_the_plain_reference(seed, types, width, min_length, penalty, gap, members):
    pieces = [f"w{index}" for index in range(types)]
    tables = [random_table(pieces, seed + member) for member in range(members)]

    def mean(prefix):
        rows = [table(prefix) for table in tables]
        return {piece: sum(row[piece] for row in rows) / members for piece in rows[0]}

    expected = plain_beam(
        mean, width, min_length, 5, lambda total, length: total + penalty * length, gap or math.inf
    )
    decoder = Beam(beam_size=width, min_length=min_length, max_length=5)
    found = n_best(
        [table_model(pieces, table) for table in tables], width, decoder, word_penalty=penalty, prune=gap
    )
    assert_same(found, expected[:width])


def test_an_ensemble_averages_probabilities_not_logits():
    first, second = {"": {"a": 0.90, "b": 0.09, "c": 0.01}}, {"": {"a": 0.01, "b": 0.40, "c": 0.59}}
    one, two, shifted = (
        table_model("abc", first),
        table_model("abc", second),
        table_model("abc", second, shift=5),
    )
    expected = [("a", math.log(0.455)), ("c", math.log(0.30)), ("b", math.log(0.245))]
    assert_same(n_best([one, two], 3), expected)
    assert_same(n_best([one, shifted], 3), expected)
    assert_same(n_best([one, one], 3), [(entry.text, entry.total) for entry in n_best([one], 3)])
    weighted = [("c", math.log(0.445)), ("b", math.log(0.3225)), ("a", math.log(0.2325))]
    assert_same(n_best([one, two], 3, weights=[1, 3]), weighted)


@pytest.mark.parametrize(("penalty", "best"), [(0, "a"), (0.1, "a b c d")])
def test_search_goes_on_after_the_best_hypothesis_finishes(penalty, best):
    table = {"": {"a": 1}, "a": {END: 0.55, "b": 0.45}, "a b": {"c": 1}, "a b c": {"d": 1}}
    assert n_best([table_model("abcd", table)], 2, word_penalty=penalty)[0].text == best


def test_a_beam_recovers_from_the_greedy_first_token():
    table = {
        "": {"A": 0.5, "B": 0.4, "C": 0.1},
        "A": {"x": 0.4, "y": 0.3, "z": 0.3},
        "B": {"x": 0.9, "y": 0.1},
    }
    model = table_model("ABCxyz", table)
    assert n_best([model], 1, Greedy())[0].text == "A x"
    assert n_best([model], 2)[0].text == "B x"


@pytest.mark.parametrize("penalty", [0, 2])
def test_a_beam_of_one_is_greedy_at_any_penalty(penalty):
    model = table_model("abc", random_table("abc", seed=3))
    assert n_best([model], 1, word_penalty=penalty)[0].text == n_best([model], 1, Greedy())[0].text


@pytest.mark.parametrize(("kind", "members"), TEAMS)
@pytest.mark.parametrize("decoder", [Beam(beam_size=4), StochasticBeam(beam_size=4)])
def test_a_line_does_not_depend_on_its_batch(decoder, kind, members):
    models = random_members(kind, pipeline(LETTERS), members)
    lines = ["ab", "y" * 59, "abc", "q"]
    alone = Translator.load(models, decoder, word_penalty=3, seed=7).n_best(lines[:1], 4)[0]
    if decoder.uses_word_penalty:
        assert max(len(entry.tokens) for entry in alone) == 3 * 3 + 10  # it ran to its own limit
    for batch_size in 1, 2, 64:
        beside = Translator.load(models, decoder, word_penalty=3, seed=7, batch_size=batch_size).n_best(
            lines, 4
        )
        assert_same(beside[0], [(entry.text, entry.total) for entry in alone])


def distributions(model, source, inputs):
    """By the path that training takes: the whole target in one call, with no selection."""
    network = model.plain
    ids = torch.tensor(model.text.source.encode([source]))
    state = network.start(ids, ids > 0)
    return network.logits(network.advance(torch.tensor([inputs]), state)[0][0]).softmax(1)


def whole_sentence_log_probability(models, source, tokens):
    written = tokens[::-1] if models[0].direction == "r2l" else tokens
    mean = torch.stack([distributions(model, source, [BOS, *written]) for model in models]).mean(0)
    return float(mean.gather(1, torch.tensor([*written, EOS])[:, None]).log().sum())


@pytest.mark.parametrize(("kind", "members"), TEAMS)
@pytest.mark.parametrize("penalty", [0, 0.7])
def test_real_networks_equal_enumeration_and_the_plain_beam(kind, members, penalty):
    text = pipeline("abc")
    models = random_members(kind, text, members)
    names = {EOS: END} | dict(enumerate("abc", len(text.target) - 3))

    @cache
    def table(prefix):  # the whole prefix in one call, with no cache to select from
        ids = [BOS, *(len(text.target) - 3 + "abc".index(piece) for piece in prefix)]
        mean = torch.stack([distributions(model, "x", ids)[-1] for model in models]).mean(0)
        return {name: float(mean[token]) for token, name in names.items()}

    def score(total, length):
        return total + penalty * length

    everything = n_best(models, 39, Beam(beam_size=39, max_length=3), word_penalty=penalty)
    assert_same(everything, enumerate_all(table, "abc", 3, score))
    assert isinstance(models[0].network(Translator.load(models).system.execution).output, PackedLinear)
    narrow = n_best(models, 3, Beam(beam_size=3, max_length=6), word_penalty=penalty)
    assert_same(narrow, plain_beam(table, 3, 1, 6, score)[:3])


def test_log_linear_averaging_is_the_renormalised_geometric_mean():
    first, second = {"a": 0.90, "b": 0.09, "c": 0.01}, {"a": 0.01, "b": 0.40, "c": 0.59}
    models = [table_model("abc", {"": first}), table_model("abc", {"": second}, shift=5)]
    means = {piece: first[piece] ** 0.25 * second[piece] ** 0.75 for piece in "bca"}
    expected = [(piece, math.log(mean / sum(means.values()))) for piece, mean in means.items()]
    assert_same(n_best(models, 3, weights=[1, 3], averaging="log_linear"), expected)
    team = Translator.load(models, weights=[1, 3], averaging="log_linear").system.team()
    assert team.score([Source("x", 0)], [[[260]]]) == [[pytest.approx(expected[0][1], abs=1e-5)]]


@pytest.mark.parametrize("direction", ["l2r", "r2l"])
@pytest.mark.parametrize(("kind", "members"), TEAMS)
@pytest.mark.parametrize("decoder", [Beam, StochasticBeam])
def test_forced_scores_equal_the_searchs(direction, kind, members, decoder):
    models = random_members(kind, pipeline(LETTERS), members, direction)
    sources = [Source(text, line) for line, text in enumerate(["a", "hello", "ab", "longer line", "cd"])]
    translator = Translator.load(models, decoder(beam_size=12, max_length=3), word_penalty=1.5, seed=1)
    lists = translator.decode(sources, 12)
    assert len(lengths := {len(entry.tokens) for entries in lists for entry in entries}) > 1 and 3 in lengths
    forced = translator.system.team().score(
        sources, [[entry.tokens for entry in entries] for entries in lists]
    )
    for source, entries, scores in zip(sources, lists, forced, strict=True):
        whole = [whole_sentence_log_probability(models, source.text, entry.tokens) for entry in entries]
        assert [entry.log_probability for entry in entries] == pytest.approx(scores, abs=1e-4)
        assert scores == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("decoder", [Greedy(), Beam(), StochasticBeam(), BidirectionalRerank()])
def test_a_line_with_text_never_gets_an_empty_translation(decoder):
    pieces = ["a", "+ ", "+\x08"]  # the last two print nothing
    table = {"": {END: 0.6, "+ ": 0.3, "a": 0.1}, "+ ": {END: 0.5, "+\x08": 0.4, "a": 0.1}}
    directions = ["l2r", "r2l"] if isinstance(decoder, BidirectionalRerank) else ["l2r"]
    models = [
        table_model(pieces, lambda p: {"a": 1e-9, "+ ": 1e-9} | table.get(" ".join(p), {END: 1}), d)
        for d in directions
    ]
    translations = Translator.load(models, decoder, word_penalty=0, seed=1).translate(["x"] * 20)
    assert set(translations) == {"a"}


def test_an_n_best_has_no_filler_and_cannot_exceed_the_beam():
    model = table_model("abc", {"": {"a": 0.5, "b": 0.3, "c": 0.2}})
    assert [entry.text for entry in n_best([model], 10)] == ["a", "b", "c"]
    with pytest.raises(UserError, match="n_best 11 is above the beam size 10"):
        n_best([table_model("a", lambda _: pytest.fail("decoded"))], 11, Beam())


def test_two_spellings_of_a_text_are_listed_once():
    model = table_model(
        ["sun", "+set", "sunset", "moon"], {"": {"sun": 0.3, "sunset": 0.5, "moon": 0.2}, "sun": {"+set": 1}}
    )
    assert_same(n_best([model], 3), [("sunset", math.log(0.5)), ("moon", math.log(0.2))])
    samples = n_best([model], 3, StochasticBeam(beam_size=3))
    assert {entry.text: entry.features["weight"] for entry in samples} == pytest.approx(
        {"sunset": 0.8, "moon": 0.2}
    )


def test_half_precision_logits_are_combined_in_float32():
    table = {"": {"a": 0.7, "b": 0.3 - 1e-12, "c": 1e-12}}
    models = [table_model("abc", table, shift=30, dtype=torch.float16) for _ in range(2)]
    totals = [entry.total for entry in n_best(models, 3)]
    assert totals == pytest.approx([math.log(0.7), math.log(0.3), math.log(1e-12)], abs=0.02)


def test_a_very_unlikely_sentence_has_a_finite_forced_score():
    model = table_model("ab", {"": {"a": 1.0, "b": 1e-80}})
    team = Translator.load([model, model]).system.team()
    assert team.score([Source("x", 0)], [[[260]]]) == [[pytest.approx(math.log(1e-80))]]


@pytest.mark.parametrize("members", [1, 2])
def test_a_very_unlikely_forced_end_scores_alike_in_search_and_scoring(members):
    translator = Translator.load(
        [table_model("a", lambda _: {"a": 1.0, END: 1e-60})] * members, Beam(max_length=2)
    )
    (found,) = [entry for entry in translator.n_best(["x"], 10)[0] if entry.text == "a a"]
    forced = translator.system.team().score([Source("x", 0)], [[found.tokens]])[0][0]
    assert found.log_probability == pytest.approx(forced) == math.log(1e-60)


@given(seed=st.integers(0, 1000), types=st.integers(1, 700), width=st.integers(1, 12), rows=st.integers(1, 9))
def test_block_top_k_equals_topk(seed, types, width, rows):
    torch.manual_seed(seed)
    values, offsets, row_of_slot = (
        torch.randn(rows, types),
        torch.randn(3, width),
        torch.randint(rows, (3, width)),
    )
    values[torch.rand_like(values) < 0.2], offsets[torch.rand_like(offsets) < 0.3] = -torch.inf, -torch.inf
    dense = offsets[..., None] + values[row_of_slot]
    best, slots, tokens = block_top_k(offsets, values, row_of_slot)
    assert torch.equal(best.sort(descending=True).values, dense.flatten(1).topk(width).values)
    sentences, places = (best > -torch.inf).nonzero().T
    assert torch.equal(
        dense[sentences, slots[sentences, places], tokens[sentences, places]], best[sentences, places]
    )


@pytest.mark.parametrize("ranking", [ByScore(LengthScore(0.5), prune_gap=3), ByGumbel(0)])
def test_a_step_needs_no_tensors_values(ranking):
    """On the meta device tensors have sizes and no values, so `unique`, `nonzero` or `item` would raise."""
    text, meta = pipeline(LETTERS), torch.device("meta")
    ensemble = Ensemble([model.plain for model in random_members("mixed", text, 2)], [1, 1])
    source = torch.ones(2, 3, dtype=torch.int64)
    state = tree_map_only(
        torch.Tensor, lambda part: part.to(meta), ensemble.start([(source, source > 0)] * 2)
    )
    for network in ensemble.networks:
        network.to(meta)
    search = BeamSearch(ensemble, ranking, Columns(text.target).constraints(1, meta), width=3)
    lines, selection = torch.arange(2, device=meta), Selection.of(np.array([[0, 0, -1], [1, -1, -1]]), meta)
    for left in None, torch.ones(3, device=meta):
        beam, _, _ = search.step(
            search.first_beam(BOS, lines), state.select(selection), selection, 1, lines, left
        )
        assert {field.shape for field in beam} == {(2, 3)}


def test_running_into_the_default_length_limit_is_announced(caplog):
    model = table_model("a", lambda _: {"a": 0.999, END: 0.001})
    assert len(n_best([model], 1)[0].tokens) == 3 * 2 + 10
    assert "line 1: the translation was ended at the length limit" in caplog.text
