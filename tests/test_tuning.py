import math
import random
import shutil
from dataclasses import dataclass

import pytest
import sacrebleu
import yaml
from hypothesis import given
from hypothesis import strategies as st
from toys import END, table_model

from mmnmt import Translator
from mmnmt.decoding import Beam, MinimumBayesRisk
from mmnmt.tuning.length_ratio import MAX_PENALTY, TOLERANCE, find_word_penalty


def word_ratio(translations, references):
    return sacrebleu.corpus_bleu(translations, [references]).ratio


def measured_ratio(translator, run):
    sources, references = (path.read_text().splitlines() for path in (run.dev_ja, run.dev_en))
    return word_ratio(translator.translate(sources), references)


@given(
    start=st.floats(0.5, 1.1),
    slope=st.floats(0, 0.3),
    onset=st.floats(0, 6),
    burst=st.sampled_from([0, 1, 30]),
)
def test_the_ratio_is_found_whenever_enumeration_finds_it_and_a_miss_says_why(start, slope, onset, burst):
    calls = []

    def ratio(penalty):  # rises gently, and then explodes
        return start + slope * penalty + burst * max(0, penalty - onset) ** 2

    found, shortfall = find_word_penalty(lambda penalty: calls.append(penalty) or ratio(penalty), 0.99)
    best = min(abs(ratio(step / 100) - 0.99) for step in range(501))
    assert abs(ratio(found) - 0.99) <= max(best + 1e-9, TOLERANCE) and len(set(calls)) == len(calls) < 20
    assert (shortfall is None) == (best <= TOLERANCE)
    if shortfall:
        assert ("no word penalty" in shortfall) == (ratio(0) > 0.99)
        assert ("largest word penalty" in shortfall) == (ratio(MAX_PENALTY) < 0.99)


@pytest.mark.parametrize(("reference", "ratio"), [("b c d e f g h i j", 2 / 9), ("", None)])
def test_an_unreachable_ratio_gives_the_nearest_and_says_so(caplog, reference, ratio):
    model = table_model("a", {"": {"a": 1}, "a": {END: 1 - math.exp(-4), "a": math.exp(-4)}})
    translator = Translator.load([model])
    tuned = translator.tune(["x"], [reference or "a"], 0.98 if reference else 0.1)
    assert tuned.length_ratio == pytest.approx(ratio or 1)
    assert 4 <= tuned.word_penalty <= MAX_PENALTY if reference else tuned.word_penalty == 0
    assert f"the nearest is {tuned.length_ratio:.4f}" in caplog.text


def counting_model():
    """Each source's length in words is Gaussian, about a mean of its own. The word is one subword."""
    model = table_model("a", {})
    network, draws = model.plain, random.Random(0)
    means = [draws.uniform(4, 8) for _ in range(256)]

    def table(prefix):
        masses = [math.exp(-((length - means[prefix[0]]) ** 2) / 2) for length in range(len(prefix) - 1, 30)]
        return {END: masses[0] / sum(masses), "a": max(1e-9, 1 - masses[0] / sum(masses))}

    network.table, network.first_prefix = table, lambda ids: (sum(ids[:4]) * ids[2] % 256,)
    return model


@dataclass(kw_only=True)
class Squashed(Beam):
    """A user's decoder, whose totals are not linear in the penalty."""

    def decode(self, system, sources, n_best):
        lists = super().decode(system, sources, n_best)
        return [[entry.rescored(math.atan(entry.total), {}) for entry in entries] for entries in lists]


SOURCES = [f"{number:03}" for number in range(0, 1000, 7)]


@pytest.mark.parametrize("decoder", [Beam(), MinimumBayesRisk(), Squashed()])
def test_any_decoder_reaches_the_ratio_of_words(decoder, caplog):
    references = ["a a a a a a rarecompound"] * len(SOURCES)  # in subwords, far longer than in words
    translator = Translator.load([counting_model()], decoder)
    tuned = translator.tune(SOURCES, references)
    assert tuned.length_ratio == word_ratio(translator.translate(SOURCES), references)
    assert tuned.length_ratio == pytest.approx(0.99, abs=0.004) and tuned.subword_ratio < 0.5


def test_the_papers_rule_counts_subwords():
    references = ["a a a b"] * len(SOURCES)
    translator = Translator.load([counting_model()])
    tuned = translator.tune(SOURCES, references, length_unit="subwords")
    subwords = sum(len(entries[0].tokens) for entries in translator.n_best(SOURCES, 1))
    wanted = 0.98 * sum(map(len, translator.system.models[0].text.target.encode(references)))
    assert subwords == pytest.approx(wanted, rel=0.004) and tuned.length_ratio > 1.5


def test_a_checkpoints_penalty_is_the_default_and_gives_the_logged_ratio(run):
    translator = Translator.load(run.l2r)
    header, *rows = (
        line.split(",") for line in (run.l2r.parent / "logs/version_0/metrics.csv").read_text().split()
    )
    logged = dict(zip(header, rows[-1], strict=True))
    assert translator.system.length_score.word_penalty == float(logged["word_penalty"])
    assert measured_ratio(translator, run) == pytest.approx(float(logged["tuned_length_ratio"]))


def test_a_system_file_reproduces_its_ratio_from_another_folder(run, tmp_path, mmnmt, monkeypatch):
    system = tmp_path / "systems" / "system.yaml"
    options = [
        "--dev",
        run.dev_ja,
        run.dev_en,
        "--length_ratio",
        1.1,
        "--decoder.beam_size",
        5,
        "--out",
        system,
    ]
    assert mmnmt("tune", "--models", run.l2r, run.r2l, *options).lines == []
    stored = yaml.safe_load(system.read_text())
    assert stored["decoder"]["beam_size"] == 5

    monkeypatch.chdir(run.folder)
    result = mmnmt("predict", "--config", system, "--input", "dev.ja")
    ratio = word_ratio(result.lines, run.dev_en.read_text().splitlines())
    assert f"Length ratio on dev: {ratio:.4f}" in system.read_text()
    assert "untuned" not in result.err


def test_a_system_file_refuses_a_model_that_was_retrained(run, tmp_path, mmnmt):
    model, system = shutil.copy(run.l2r, tmp_path / "model.ckpt"), tmp_path / "system.yaml"
    dev = ["--dev", run.dev_ja, run.dev_en]
    assert mmnmt("tune", "--models", model, *dev, "--out", system).status == 0
    shutil.copy(run.l2rb, model)
    predict = ["predict", "--input", run.dev_ja, "--config"]
    mmnmt(*predict, system).refused("model.ckpt has changed", "mmnmt tune")
    assert mmnmt("tune", "--config", system, *dev, "--out", tmp_path / "new.yaml").status == 0
    assert len(mmnmt(*predict, tmp_path / "new.yaml").lines) == 21


def test_an_untuned_combination_starts_from_its_members_mean(caplog):
    models = [table_model("a", {"": {"a": 1}}) for _ in range(2)]
    models[0].word_penalty, models[1].word_penalty = 0.2, 0.6
    assert Translator.load(models).n_best(["x"], 1)[0][0].total == pytest.approx(0.4 * 2)
    assert "members' mean, 0.40" in caplog.text
