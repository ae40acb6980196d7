"""Members that run as one network against the same members one by one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import pipeline, random_lstm, random_transformer

from mmnmt import Translator
from mmnmt.decoding import Beam, BidirectionalRerank, StochasticBeam
from mmnmt.decoding.model import stacks

TEXT = pipeline([f"w{index}" for index in range(200)])
LINES = ["a", "a longer line", "abc", "q", "the longest line of all"]


def members(kinds, direction="l2r", seed=0):
    makers = {"l": random_lstm, "t": random_transformer}
    return [makers[kind](TEXT, seed + index, direction) for index, kind in enumerate(kinds)]


def assert_stacking_changes_nothing(models, decoder, tolerance=1e-4, **options):
    options |= {"word_penalty": 2, "seed": 0}
    apart, stacked = (Translator.load(models, decoder, stack=stack, **options) for stack in (False, True))
    for expected, found in zip(apart.n_best(LINES, 3), stacked.n_best(LINES, 3), strict=True):
        assert [entry.tokens for entry in found] == [entry.tokens for entry in expected]
        assert [entry.total for entry in found] == pytest.approx([e.total for e in expected], abs=tolerance)


@settings(max_examples=12)
@given(
    kinds=st.sampled_from(["ll", "ttt", "ltlt", "tll"]),
    averaging=st.sampled_from(["arithmetic", "log_linear"]),
    decoder=st.sampled_from([Beam(beam_size=4, max_length=6), StochasticBeam(beam_size=3, max_length=6)]),
    prune=st.sampled_from([0, 1.5]),
    seed=st.integers(0, 99),
)
def test_stacked_members_search_as_they_do_apart(kinds, averaging, decoder, prune, seed):
    weights = [1 + index for index in range(len(kinds))]
    assert_stacking_changes_nothing(
        members(kinds, seed=seed), decoder, weights=weights, averaging=averaging, prune=prune
    )


@pytest.mark.parametrize("shortlist", [False, True])
@pytest.mark.parametrize("kinds", ["lll", "tt"])
def test_stacked_members_rescore_as_they_do_apart(kinds, shortlist):
    models = members(kinds) + members(kinds, "r2l", 10)
    for model in models:
        model.shortlist = type(model.shortlist)(model.shortlist.common[::-3], model.shortlist.translations)
    decoder = BidirectionalRerank(beam_size=4, max_length=6, pool=True, low_memory=True)
    assert_stacking_changes_nothing(models, decoder, shortlist=shortlist)


def test_only_members_of_one_shape_are_stacked_and_a_cpu_only_if_asked():
    models = [*members("ltl"), random_lstm(TEXT, 0, layers=1), random_lstm(pipeline("ab", "xy"), 0)]

    def groups(**options):
        return stacks(models, Translator.load(models[:1], device="cpu", **options).system.execution)

    assert groups(stack=True) == [[0, 2], [1], [3], [4]] and len(groups()) == 5


def test_trained_members_stack_in_bfloat16_through_the_command_line(run, mmnmt):
    predict = ["predict", "--models", run.l2r, run.l2rb, "--input", run.dev_ja]
    assert mmnmt(*predict, "--stack", "--precision", "bfloat16").lines == mmnmt(*predict).lines
