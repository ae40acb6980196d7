"""Which models may be combined, and what reranking computes."""

import math

import pytest
from conftest import tiny_fit
from toys import (
    END,
    enumerate_all,
    log_probability,
    pipeline,
    random_lstm,
    random_table,
    random_transformer,
    table_model,
)

from mmnmt import Translator, UserError
from mmnmt.decoding import Beam, BidirectionalRerank, MinimumBayesRisk, Source

TEXT = pipeline("abc")


@pytest.mark.parametrize("weights", [(1, 1), (1, 3)])
def test_reranking_equals_enumeration_over_both_directions(weights):
    backward, forward = random_table("abc", 1), random_table("abc", 2)
    models = [table_model("abc", forward, "l2r"), table_model("abc", backward, "r2l")]
    decoder = BidirectionalRerank(beam_size=39, max_length=3)
    found = Translator.load(models, decoder, weights[::-1], word_penalty=0.6).n_best(["x"], 39)[0]
    expected = {}
    for text, _ in enumerate_all(forward, "abc", 3, lambda total, _: total):
        words = tuple(text.split())
        both = weights[0] * log_probability(backward, words[::-1]) + weights[1] * log_probability(
            forward, words
        )
        expected[text] = both / sum(weights) + 0.6 * (len(words) + 1)
    assert [entry.text for entry in found] == sorted(expected, key=expected.get, reverse=True)
    assert {entry.text: entry.total for entry in found} == pytest.approx(expected, abs=1e-4)


def test_swapped_target_ids_refuse_an_ensemble_but_rerank():
    with pytest.raises(UserError, match=r"one\.ckpt and two\.ckpt have different target vocabularies"):
        Translator.load(
            [table_model("ab", {}, name="one.ckpt"), table_model("ba", {}, name="two.ckpt")], "ensemble_beam"
        )

    def spelling(pieces):  # with merges, so that a rescorer can spell another model's text
        model = table_model(pieces, lambda p: {END: 1} if p else {"a": 0.1, "b": 0.9})
        subwords = model.text.target.subwords
        subwords.pieces += [" ", "a", "b"]
        subwords.merges += [(" ", "a"), (" ", "b")]
        return model

    generator = table_model("ab", {"": {"a": 0.6, "b": 0.4}}, "r2l")
    for rescorers in [spelling("ba")], [spelling("ba"), spelling("ab")]:
        best = Translator.load([generator, *rescorers], word_penalty=0).n_best(["x"], 1)[0][0]
        assert (best.text, best.total) == ("b", pytest.approx((-0.91629 - 0.10536) / 2, abs=1e-4))
        assert ("l2r_2" in best.features) == (len(rescorers) == 2)


def test_members_encode_the_source_with_their_own_vocabularies():
    models = [
        random_lstm(pipeline("abc", source_pieces), seed) for seed, source_pieces in enumerate(["", "xy "])
    ]
    assert models[0].text.source.encode(["xy"]) != models[1].text.source.encode(["xy"])

    def first_token_probabilities(members):
        found = Translator.load(members, Beam(beam_size=3, max_length=1), word_penalty=0).n_best(["xy"], 3)[0]
        return {entry.text: entry.log_probability for entry in found}

    for index, model in enumerate(models):  # the other member is too light to count
        weights = [1 if other is model else 1e-9 for other in models]
        together = Translator.load(models, Beam(beam_size=3, max_length=1), weights, 0).n_best(["xy"], 3)[0]
        expected = first_token_probabilities([models[index]])
        assert {entry.text: entry.log_probability for entry in together} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("other", "decoder", "message"),
    [
        (random_lstm(TEXT, 1, "r2l"), "ensemble_beam", "bidirectional_rerank"),
        (random_lstm(pipeline("abc", languages=("xx", "zz")), 1, "r2l"), None, "one language pair"),
        (random_lstm(pipeline("abc", languages=("yy", "xx")), 1, "r2l"), None, "--source_lang"),
        (random_lstm(pipeline("abc", pretokenized=False), 1, "r2l"), None, "pretokenized"),
        (random_lstm(TEXT, 1), "bidirectional_rerank", "at least one r2l model"),
    ],
)
def test_models_that_cannot_work_together_are_refused(other, decoder, message):
    with pytest.raises(UserError, match=message):
        Translator.load([random_lstm(TEXT, 0), other], decoder)


def test_a_model_listed_twice_works_with_a_notice(run, caplog):
    lines = run.dev_ja.read_text().splitlines()
    assert Translator.load([run.l2r, run.l2r]).translate(lines) == Translator.load(run.l2r).translate(lines)
    assert "listed 2 times" in caplog.text


@pytest.mark.parametrize(
    "name", ["greedy", "beam", "ensemble_beam", "stochastic_beam", "bidirectional_rerank", "mbr"]
)
def test_members_may_differ_in_width_depth_and_architecture(name):
    def members(direction):
        lstms = [
            random_lstm(TEXT, 0, direction, layers=1),
            random_lstm(TEXT, 1, direction, hidden_size=20, layers=3),
            random_transformer(TEXT, 2, direction),
        ]
        return [*lstms, table_model("abc", random_table("abc", 2), direction)]

    models = members("r2l") + (members("l2r") if name == "bidirectional_rerank" else [])
    sources = [Source("a", 0), Source("a longer one", 1)]
    for model in models[:3] + models[4:7]:  # the table knows no bytes
        model.plain.output.bias[3:259] = -1e4
    translator = Translator.load(models, name, word_penalty=0.5, seed=1)
    best = [entries[0] for entries in translator.decode(sources, 1)]
    forced = translator.system.team("r2l").score(sources, [[entry.tokens] for entry in best])
    assert [entry.log_probability for entry in best] == pytest.approx(
        [score for (score,) in forced], abs=1e-4
    )


def test_a_rescorer_weight_of_zero_gives_the_generators_ranking():
    generator, rescorer = random_lstm(TEXT, 0, "r2l"), random_lstm(TEXT, 1)

    def texts(models, decoder, weights=None):
        found = Translator.load(models, decoder, weights, word_penalty=1).n_best(["x"], 10)[0]
        return [entry.text for entry in found]

    alone = texts([generator], Beam())
    assert texts([generator, rescorer], BidirectionalRerank(feature_weights={"l2r": 0})) == alone
    assert texts([generator, rescorer], BidirectionalRerank(), [1, 0]) == alone
    assert texts([generator, rescorer], BidirectionalRerank()) != alone


@pytest.mark.parametrize("low_memory", [False, True])
def test_pooling_ranks_the_union_of_both_directions_lists(low_memory):
    backward, forward = random_table("abc", 3), random_table("abc", 4)
    models = [table_model("abc", forward, "l2r"), table_model("abc", backward, "r2l")]

    def found(members, decoder, n):
        return Translator.load(members, decoder, word_penalty=1).n_best(["x"], n)[0]

    lists = [{entry.text for entry in found([model], Beam(beam_size=3, max_length=4), 3)} for model in models]
    pooled = found(
        models, BidirectionalRerank(beam_size=3, max_length=4, pool=True, low_memory=low_memory), 6
    )
    assert {entry.text for entry in pooled} == lists[0] | lists[1] and lists[0] != lists[1]
    for entry in pooled:
        words = tuple(entry.text.split())
        assert entry.log_probability == pytest.approx(log_probability(backward, words[::-1]), abs=1e-4)
        mean = (entry.log_probability + log_probability(forward, words)) / 2
        assert entry.total == pytest.approx(mean + len(words) + 1, abs=1e-4)


def test_teams_of_any_vocabulary_propose_and_score(run, mmnmt, tmp_path):
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--vocab_size", 40)).status == 0
    assert mmnmt(*tiny_fit(tmp_path / "corpus", tmp_path, "--seed_everything", 0)).status == 0
    paths, source = [run.l2r, tmp_path / "best.ckpt"], ["母は今日頭痛があります。"]
    alone = [Translator.load(path, Beam(beam_size=3), word_penalty=0) for path in paths]
    (found,) = Translator.load(paths, BidirectionalRerank(beam_size=3), word_penalty=0).n_best(source, 6)
    assert {entry.text for entry in found} == {e.text for own in alone for e in own.n_best(source, 3)[0]}
    scores = [own.score(source, [found[0].text])[0] for own in alone]
    assert [found[0].features["l2r"], found[0].features["l2r_2"]] == pytest.approx(scores, abs=1e-4)


def test_low_memory_holds_one_direction_at_a_time():
    models = [random_lstm(TEXT, 0, "r2l"), random_lstm(TEXT, 1)]
    expected = Translator.load(models).n_best(["x"], 5)
    held = []
    for model in models:
        model.unload()
        model.load_network = lambda load=model.load_network: (
            held.append([other._loaded for other in models]) or load()
        )
    assert Translator.load(models, BidirectionalRerank(low_memory=True)).n_best(["x"], 5) == expected
    assert held == [[None, None], [None, None]]


def test_the_default_decoder_follows_the_models(run):
    systems = [run.r2l], [run.l2r, run.l2rb], [run.l2r, run.r2l, run.l2rb]
    names = [Translator.load(models).decoder.name for models in systems]
    assert names == ["beam", "ensemble_beam", "bidirectional_rerank"]


@pytest.mark.parametrize("table", [[1.0, 1.0], [[1.0, 1.0]], [[math.nan] * 2] * 2])
def test_a_utility_must_give_a_whole_table(run, table):
    translator = Translator.load(run.l2r, MinimumBayesRisk(beam_size=2, utility=lambda *_: table))
    with pytest.raises(UserError, match="a row for each candidate"):
        translator.translate(["私は熱があります。"])
