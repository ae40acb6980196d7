import math
import random

import pytest
import yaml
from toys import END, table_model

from mmnmt import Translator
from mmnmt.checkpoint import load_model
from mmnmt.decoding import Hypothesis
from mmnmt.decoding.tuning import MAX_PENALTY, tune_word_penalty


def measured_ratio(translator, run):
    found = translator.n_best(run.dev_ja.read_text().splitlines(), 1)
    references = translator.system.models[0].text.target.encode(run.dev_en.read_text().splitlines())
    return sum(len(entries[0].tokens) for entries in found) / sum(map(len, references))


@pytest.mark.parametrize("wanted", [0.95, 0.98, 1.05])
def test_the_wanted_ratio_is_found_within_four_decodes(wanted):
    draws, penalties = random.Random(0), []
    modes = [draws.gauss(9.2, 1) for _ in range(400)]

    def decode(penalty):  # a narrow search, which sees only the lengths near its best
        penalties.append(penalty)
        lists = [
            [Hypothesis("", (0,) * n, 0, {}, penalty * (n + 1) - (n - mode) ** 2) for n in range(20)]
            for mode in modes
        ]
        return [sorted(entries, key=lambda entry: -entry.total)[:2] for entries in lists]

    tuned = tune_word_penalty(decode, 4000, wanted)
    assert len(penalties) <= 4 and tuned.length_ratio == pytest.approx(wanted, abs=0.002)
    assert sum(len(entries[0].tokens) for entries in decode(tuned.word_penalty)) / 4000 == tuned.length_ratio


@pytest.mark.parametrize(("reference", "ratio"), [("abcdefgh", 2 / 9), ("", None)])
def test_an_unreachable_ratio_gives_the_nearest_and_says_so(caplog, reference, ratio):
    model = table_model("a", {"": {"a": 1}, "a": {END: 1 - math.exp(-4), "a": math.exp(-4)}})
    translator = Translator.load([model])
    tuned = translator.tune(["x"], [reference or "a"], 0.98 if reference else 0.1)
    assert tuned.length_ratio == pytest.approx(ratio or 1 / 2)
    assert 4 < tuned.word_penalty <= MAX_PENALTY if reference else tuned.word_penalty == 0
    assert f"the nearest is {tuned.length_ratio:.4f}" in caplog.text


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
    result = mmnmt("predict", "--config", system, "--input", "dev.ja", "--n_best", 1)
    subwords = sum(int(line.split("length= ")[1].split()[0]) - 1 for line in result.lines)
    references = load_model(run.l2r).text.target.encode(run.dev_en.read_text().splitlines())
    assert f"Length ratio on dev: {subwords / sum(map(len, references)):.4f}" in system.read_text()
    assert "untuned" not in result.err


def test_an_untuned_combination_starts_from_its_members_mean(caplog):
    models = [table_model("a", {"": {"a": 1}}) for _ in range(2)]
    models[0].word_penalty, models[1].word_penalty = 0.2, 0.6
    assert Translator.load(models).n_best(["x"], 1)[0][0].total == pytest.approx(0.4 * 2)
    assert "members' mean, 0.40" in caplog.text
