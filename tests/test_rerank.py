"""rerank, tuned weights and minimum Bayes risk."""

import itertools
import math
import random

import numpy as np
import pytest
import sacrebleu
import yaml
from conftest import tiny_fit, write_lines
from toys import pipeline, table_model

from mmnmt import Translator
from mmnmt.checkpoint import load_model
from mmnmt.cli import main
from mmnmt.decoding import Hypothesis, MinimumBayesRisk, StochasticBeam
from mmnmt.evaluation.scores import AdditiveScore
from mmnmt.text.nbest import NbestEntry
from mmnmt.tuning.mert import CandidatePool, Setting

SOURCES = ["私は熱があります。", "母は咳があります。"]
FOREIGN = [
    "1 ||| I have a  cough. ||| 0-0 1-1 ||| WordScores= -1 -2 ||| F0= -0.5 TM= 1 2 ||| -0.5",
    "1 ||| I have a fever. ||| 0-0 ||| WordScores= -1 ||| F0= -0.9 TM= 3 4 ||| -0.9",
    "2 ||| My mother has a cough. ||| F0= -0.1 ||| -0.1 ||| 0-0=0-0",
]


@pytest.fixture
def rerank(mmnmt, tmp_path):
    def run(sources, rows, *options):
        files = write_lines(tmp_path / "source", sources), write_lines(tmp_path / "nbest", rows)
        return mmnmt("rerank", "--source", files[0], "--nbest", files[1], *options)

    return run


@pytest.fixture(scope="module")
def reverse(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reverse")
    pairs = ["--train", run.train_en, run.train_ja, "--dev", run.dev_en, run.dev_ja]
    prepare = ["prepare", "--source_lang", "en", "--target_lang", "ja", *pairs, "--out", folder / "corpus"]
    for command in prepare, tiny_fit(folder / "corpus", folder, "--seed_everything", 0):
        assert main.run(list(map(str, command))) == 0
    return folder / "best.ckpt"


def test_predict_then_rerank_agrees_with_bidirectional_rerank(run, mmnmt, rerank, tmp_path):
    sources = ["", *run.dev_ja.read_text().splitlines(), "a ||| b"]
    options = ["--input", write_lines(tmp_path / "input", sources), "--word_penalty", 0.7]
    listed = mmnmt("predict", "--models", run.r2l, "--n_best", 10, *options).lines
    rescorers = ["--models", run.l2r, run.l2rb]
    reranked = list(map(NbestEntry.parse, rerank(sources, listed, *rescorers, "--n_best", 10).lines))
    found = {(entry.line, entry.text): entry for entry in reranked}
    assert len(reranked) == len(listed)

    direct = Translator.load([run.r2l, run.l2r, run.l2rb], word_penalty=0.7).n_best(sources, 10)
    target, best, compared = load_model(run.l2r).text.target, rerank(sources, listed, *rescorers).lines, 0
    for line, entries in enumerate(direct):
        same = [entry for entry in entries if tuple(target.encode([entry.text])[0]) == entry.tokens]
        for entry in same:
            assert found[line, entry.text].total == pytest.approx(entry.total, abs=1e-4)
            assert found[line, entry.text].features == pytest.approx(entry.features, abs=1e-4)
        compared += len(same)
        assert best[line] == entries[0].text or entries[0] not in same
    assert compared > 100


def test_a_foreign_list_keeps_its_text_and_fields(run, rerank):
    options = ["--models", run.l2r, run.r2l, "--first_id", 1, "--word_penalty", 0.5]
    assert rerank(SOURCES, FOREIGN, *options).lines == ["I have a fever.", "My mother has a cough."]
    rows = rerank(SOURCES, FOREIGN, *options, "--n_best", 5).lines
    for row, given in zip(rows, [FOREIGN[1], FOREIGN[0], FOREIGN[2]], strict=True):
        entry, before = NbestEntry.parse(row), NbestEntry.parse(given)
        assert (
            row.startswith(given.partition(f" ||| {before.total}")[0]) and entry.trailing == before.trailing
        )
        scores = [
            Translator.load(path).score([SOURCES[entry.line - 1]], [entry.text])[0] for path in options[1:3]
        ]
        assert [entry.features["l2r"], entry.features["r2l"]] == pytest.approx(scores, abs=1e-4)
        expected = (before.total + sum(scores)) / 3 + 0.5 * entry.features["length"]
        assert entry.total == pytest.approx(expected, abs=1e-4)
    silenced = ["--feature_weights.l2r", 0, "--feature_weights.r2l", 0]
    assert rerank(SOURCES, FOREIGN, *options, *silenced).lines[0] == "I have a  cough."


@pytest.mark.parametrize("features", ["F0= {0}", "F0= {0} F1= {0}", "other= 1"])
def test_a_list_of_length_normalized_totals_counts_as_much_as_a_rescorer(run, rerank, tmp_path, features):
    draws = random.Random(0)
    lengths = [draws.randint(2, 30) for _ in range(40)]
    scores = [-length * draws.uniform(0.3, 0.6) for length in lengths]

    def given(divide, *options):
        rows = [
            f"{line} ||| {'a ' * (length - 1)}||| {features.format(score)} ||| {score / length**divide}"
            for line, (length, score) in enumerate(zip(lengths, scores, strict=True))
        ]
        lines = rerank(SOURCES * 20, rows, "--models", run.l2r, "--n_best", 1, *options).lines
        return [NbestEntry.parse(line).features["given"] for line in lines]

    assert given(True) == pytest.approx(scores) == given(False)
    version_1 = write_lines(tmp_path / "v1.yaml", ["format_version: 1", "feature_weights: {given: 2}"])
    means = pytest.approx([score / length for score, length in zip(scores, lengths, strict=True)])
    assert given(True, "--given", "total") == means == given(True, "--config", version_1)


def test_an_entry_of_length_0_is_scored(run, rerank):
    rows = ["0 ||| I have a fever. ||| r2l= -1 length= 0 ||| -1", "1 |||  ||| r2l= -1 length= 0 ||| -1"]
    for options in [], ["--length_normalization", 1]:
        assert rerank(SOURCES, rows, "--models", run.l2r, *options).lines == ["I have a fever.", ""]


def test_an_id_is_never_guessed(run, rerank):
    models = ["--models", run.l2r]
    rerank(SOURCES, FOREIGN, *models).refused("from 1 to 2", "0 to 1", "--first_id")
    rerank([*SOURCES, "x"], FOREIGN, *models).refused("--first_id")  # could start at 0 or at 1
    rerank(SOURCES, FOREIGN, *models, "--first_id", 0).refused("from 1 to 2")
    rerank(SOURCES, [FOREIGN[0], "1 ||| no total"], *models).refused("line 2", "expected `id")
    rerank(SOURCES, [], *models).refused("no entries")
    shuffled = rerank(["x", *SOURCES], FOREIGN[::-1], *models, "--first_id", 0)
    assert (
        shuffled.lines == ["", "I have a fever.", "My mother has a cough."]
        and "nothing for 1" in shuffled.err
    )


def test_a_target_to_source_model_scores_the_source(run, rerank, reverse):
    for models in [reverse], [run.l2r, reverse]:
        options = ["--models", *models, "--first_id", 1, "--n_best", 1]
        rerank(SOURCES, FOREIGN, *options).refused("--source_lang")
        entry = NbestEntry.parse(rerank(SOURCES, FOREIGN, *options, "--source_lang", "ja").lines[0])
        (expected,) = Translator.load(reverse).score(["I have a fever."], SOURCES[:1])
        assert (entry.text, entry.features["reverse_l2r"]) == (
            "I have a fever.",
            pytest.approx(expected, abs=1e-4),
        )


@pytest.mark.parametrize("name", ["bleu", "chrf"])
def test_tuned_weights_equal_the_best_of_an_enumeration(name):
    draws = random.Random(1)
    references = [" ".join(draws.choices("abcdefg", k=7)) for _ in range(4)]
    lists = []
    for reference in references:
        texts = {" ".join(word for word in reference.split() if draws.random() < 0.8) for _ in range(5)}
        features = [
            {"one": draws.gauss(-5, 2), "two": draws.gauss(-5, 2), "length": len(t.split())} for t in texts
        ]
        lists.append(
            [Hypothesis(text, (), 0, own, 0) for text, own in zip(sorted(texts), features, strict=True)]
        )

    def decode(setting):
        weights = setting.weights | {"length": setting.word_penalty}
        return [
            sorted(own, key=lambda e: -sum(w * e.features[f] for f, w in weights.items())) for own in lists
        ]

    settings = (
        Setting(p / 20, {"one": w / 20, "two": 1 - w / 20})
        for p, w in itertools.product(range(101), range(21))
    )
    choices = {tuple(entries[0].text for entries in decode(setting)) for setting in settings}
    corpus_score = {"bleu": sacrebleu.corpus_bleu, "chrf": sacrebleu.corpus_chrf}[name]
    scores = {texts: corpus_score(list(texts), [references]).score for texts in choices}
    metric = AdditiveScore(name, references, pipeline("", languages=("de", "en"), pretokenized=False).target)
    pool, start = CandidatePool(len(lists)), Setting(0, {"one": 0.5, "two": 0.5})
    pool.add(lists, start)
    score = scores[tuple(entries[0].text for entries in decode(pool.best_setting(start, metric)))]
    assert score == pytest.approx(max(scores.values())) and score > min(scores.values())


def test_a_tuned_system_file_gives_its_dev_score(run, mmnmt, tmp_path):
    translator = Translator.load([run.l2r, run.r2l], word_penalty=3)
    lists = translator.n_best(run.dev_ja.read_text().splitlines(), 10)
    references = [max(entries, key=lambda entry: entry.length).text for entries in lists]
    dev, out = [run.dev_ja, write_lines(tmp_path / "ref", references)], tmp_path / "system.yaml"
    tuned = mmnmt("tune", "--models", run.l2r, run.r2l, "--dev", *dev, "--maximize", "chrf", "--out", out)
    lines = mmnmt("predict", "--config", out, "--input", run.dev_ja).lines
    plain = mmnmt("predict", "--models", run.l2r, run.r2l, "--input", run.dev_ja).lines
    score, before = (sacrebleu.corpus_chrf(texts, [references]).score for texts in (lines, plain))
    assert f"dev chrf {score:.2f}" in tuned.err and score > before
    assert yaml.safe_load(out.read_text())["decoder"]["feature_weights"].keys() == {"l2r", "r2l"}


def test_weights_tuned_on_a_list_serve_rerank(run, mmnmt, rerank, tmp_path):
    wanted = ["I have a  cough.", "My mother has a cough."]  # the list knows better than the rescorer
    dev = write_lines(tmp_path / "ja", SOURCES), write_lines(tmp_path / "en", wanted)
    options = [
        "--nbest",
        write_lines(tmp_path / "list", FOREIGN),
        "--first_id",
        1,
        "--out",
        tmp_path / "w.yaml",
    ]
    mmnmt("tune", "--models", run.l2r, "--dev", *dev, *options).refused("--maximize")
    assert mmnmt("tune", "--models", run.l2r, "--dev", *dev, *options, "--maximize", "bleu").status == 0
    assert rerank(SOURCES, FOREIGN, "--config", tmp_path / "w.yaml", "--first_id", 1).lines == wanted


@pytest.mark.parametrize("candidates", ["beam", "stochastic_beam"])
def test_mbr_ranks_by_expected_chrf_and_can_overrule_the_mode(candidates):
    probabilities = {"unrelated": 0.35, "headache": 0.25, "headaches": 0.22, "heartache": 0.18}
    model = table_model(list(probabilities), {"": probabilities})
    decoder = MinimumBayesRisk(beam_size=4, candidates=candidates)
    found = Translator.load([model], decoder, word_penalty=0).n_best(["x"], 4)[0]
    assert found[0].text.startswith("headache")
    for entry in found:
        expected = sum(
            p * sacrebleu.sentence_chrf(entry.text, [text]).score for text, p in probabilities.items()
        )
        assert entry.total == pytest.approx(expected, abs=1e-3)


def test_mbr_weighs_samples_by_importance_and_not_by_probability():
    probabilities = {"unrelated": 0.5, "headache": 0.25, "headaches": 0.15, "heartache": 0.1}
    model = table_model(list(probabilities), {"": probabilities})
    samples, found = (
        Translator.load([model], decoder, seed=3).n_best(["x"], 2)[0]
        for decoder in (
            StochasticBeam(beam_size=2),
            MinimumBayesRisk(beam_size=2, candidates="stochastic_beam"),
        )
    )
    weights = {entry.text: entry.features["weight"] for entry in samples}
    assert all(entry.features["weight"] > math.exp(entry.log_probability) for entry in samples)
    total = sum(
        weight * sacrebleu.sentence_chrf(found[0].text, [text]).score for text, weight in weights.items()
    )
    assert found[0].total == pytest.approx(total / sum(weights.values()), abs=1e-3)


def test_a_target_to_source_model_reranks_in_predict_and_tune(run, mmnmt, reverse, tmp_path):
    models, given = ["--models", run.l2r, reverse], ["--input", write_lines(tmp_path / "input", SOURCES[:1])]
    mmnmt("predict", *models, *given).refused("--source_lang")
    models += ["--source_lang", "ja"]
    mmnmt("predict", *models, *given, "--decoder", "beam").refused("can only rerank")
    for entry in map(
        NbestEntry.parse, mmnmt("predict", *models, *given, "--n_best", 3, "--word_penalty", 0).lines
    ):
        (expected,) = Translator.load(reverse).score([entry.text], SOURCES[:1])
        assert entry.total == pytest.approx((entry.features["l2r"] + expected) / 2, abs=1e-4)
    tune = ["--dev", run.dev_ja, run.dev_en, "--maximize", "bleu", "--out", tmp_path / "system.yaml"]
    assert mmnmt("tune", *models, *tune).status == 0
    stored = yaml.safe_load((tmp_path / "system.yaml").read_text())
    assert stored["decoder"]["feature_weights"].keys() == {"l2r", "reverse_l2r"}
    assert mmnmt("predict", "--config", tmp_path / "system.yaml", *given).lines == ["I have a fever."]


def test_score_takes_both_directions(run, mmnmt):
    def scores(*options):
        return np.array(mmnmt("score", "--source", run.dev_ja, "--target", run.dev_en, *options).lines, float)

    both = scores("--models", run.l2r, run.r2l, "--weights", 3, 1, "--word_penalty", 2)
    assert both == pytest.approx(
        (3 * scores("--models", run.l2r) + scores("--models", run.r2l)) / 4, abs=1e-4
    )


def shared_letters(candidates, references):
    return [[len(set(one) & set(other)) for other in references] for one in candidates]


def test_mbr_takes_a_pooled_list_and_a_users_utility():
    forward, backward = {"ab": 0.5, "bc": 0.3, "cd": 0.2}, {"ab": 0.1, "bc": 0.4, "cd": 0.5}
    models = [table_model(list(forward), {"": forward}), table_model(list(forward), {"": backward}, "r2l")]
    decoder = MinimumBayesRisk(beam_size=2, pool=True, utility=shared_letters)
    found = Translator.load(models, decoder, word_penalty=0).n_best(["x"], 4)[0]
    masses = [math.sqrt(forward[text] * backward[text]) for text in forward]
    expected = np.average(shared_letters(forward, forward), axis=1, weights=masses)
    assert {entry.text: entry.total for entry in found} == pytest.approx(
        dict(zip(forward, expected, strict=True))
    )


def test_a_utility_comes_from_a_plug_in_and_into_a_system_file(run, mmnmt, tmp_path):
    plugin = write_lines(
        tmp_path / "mine.py",
        ["def longer(ours, theirs):", "    return [[len(own)] * len(theirs) for own in ours]"],
    )
    options = ["--plugins", plugin, "--decoder", "mbr", "--decoder.utility", "mmnmt_plugin_mine.longer"]
    tune = ["tune", "--models", run.l2r, "--dev", run.dev_ja, run.dev_en, "--out", tmp_path / "system.yaml"]
    assert mmnmt(*tune, *options).status == 0
    lines = mmnmt("predict", "--config", tmp_path / "system.yaml", "--input", run.dev_ja, "--n_best", 1).lines
    assert all(entry.total == pytest.approx(len(entry.text)) for entry in map(NbestEntry.parse, lines))


def test_a_lines_sentences_are_scored_apart_as_in_translating(run, mmnmt, tmp_path):
    lines = ["私は熱があります。母は咳があります。", "1. 父は傷があります。", "私は咳があります。"]
    source, options = write_lines(tmp_path / "source", lines), ["--word_penalty", 1, "--n_best", 1]
    listed = mmnmt("predict", "--models", run.r2l, "--input", source, *options).lines
    nbest = write_lines(tmp_path / "nbest", listed)
    reranked = mmnmt("rerank", "--models", run.l2r, "--source", source, "--nbest", nbest, *options).lines
    expected = mmnmt("predict", "--models", run.l2r, run.r2l, "--input", source, *options).lines
    for found, own in zip(map(NbestEntry.parse, reranked), map(NbestEntry.parse, expected), strict=True):
        assert found.text == own.text and found.features == pytest.approx(own.features, abs=1e-3)
