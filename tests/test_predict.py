"""predict and score through the command line."""

import os
import pty
import re
import subprocess
import threading
import time
from pathlib import Path

import pytest
from conftest import MMNMT, finish, start, write_lines

from mmnmt import Translator
from mmnmt.text.nbest import NbestEntry

DOCS = Path(__file__).parent.parent / "docs"
FEVER = "私は熱があります。"


@pytest.fixture
def predict(run, mmnmt, tmp_path):
    def translate(content, *options):
        (tmp_path / "input").write_bytes(content.encode())
        models = [] if "--models" in options or "--config" in options else ["--ckpt_path", run.l2r]
        return mmnmt("predict", *models, "--input", tmp_path / "input", *options)

    return translate


@pytest.mark.parametrize(
    "decoder", ["greedy", "beam", "ensemble_beam", "stochastic_beam", "bidirectional_rerank"]
)
def test_every_decoder_equals_the_python_interface(run, predict, decoder):
    models = {"ensemble_beam": [run.l2r, run.l2rb], "bidirectional_rerank": [run.l2r, run.r2l]}.get(
        decoder, [run.r2l]
    )
    lines = predict(
        run.dev_ja.read_text(), "--models", *models, "--decoder", decoder, "--seed_everything", 3
    ).lines
    assert lines == Translator.load(models, decoder, seed=3).translate(run.dev_ja.read_text().splitlines())
    if decoder != "stochastic_beam":
        assert sum(map(str.__eq__, lines, run.dev_en.read_text().splitlines())) >= 18


def test_blank_lines_keep_their_places(predict):
    content = f"{FEVER}\n\n \n\u3000\n{FEVER}"
    assert predict(content, "--window", 2).lines == ["I have a fever.", "", "", "", "I have a fever."]
    assert [NbestEntry.parse(line).line for line in predict(content, "--n_best", 2).lines] == [
        0,
        0,
        1,
        2,
        3,
        4,
        4,
    ]
    assert predict("").out == ""


def test_odd_line_breaks_and_markup_keep_lines_aligned(predict):
    content = "\ufeff私は\u2028熱があります。\nwas <s> 9 </s> now <pad> <unk> ||| ▁ ok\rd\n"
    content += "私は\x0c\0熱が\x85あります。\r\n"
    first, _, last = predict(content).out.splitlines()
    assert first == last == "I have a fever."


def test_a_long_line_is_translated_and_a_huge_one_refused(predict):
    first, middle, last = predict(f"{FEVER}\n{FEVER * 50}\n{FEVER}\n").lines
    assert first == last == "I have a fever." and middle
    predict(f"{FEVER}\n{'x' * 1_000_000}\n").refused("line 2", "10,000 characters")
    predict(f"{FEVER}\n{'𠮷' * 1000}\n").refused("line 2", "2,000")


def test_n_best_features_add_up_and_agree_with_score(run, predict, mmnmt, tmp_path):
    options = ["--models", run.r2l, run.l2r, run.l2rb, "--n_best", 3, "--word_penalty", 0.7]
    entries = [NbestEntry.parse(line) for line in predict(FEVER, *options).lines]
    assert [entry.total for entry in entries] == sorted((entry.total for entry in entries), reverse=True)
    for entry in entries:
        features = entry.features
        assert entry.total == pytest.approx(
            (features["l2r"] + features["r2l"]) / 2 + 0.7 * features["length"], abs=1e-5
        )
    source = write_lines(tmp_path / "source", [FEVER, "", ""])
    target = write_lines(tmp_path / "target", [entries[0].text, "", "text"])
    scores = mmnmt("score", "--models", run.l2r, run.l2rb, "--source", source, "--target", target).lines
    assert list(map(float, scores)) == pytest.approx([entries[0].features["l2r"], 0, float("-inf")], abs=1e-4)


def test_the_command_line_wins_over_a_system_file(run, predict, tmp_path):
    system = write_lines(
        tmp_path / "s.yaml", [f"models: [{run.l2r}]", "decoder: {name: beam, beam_size: 2, max_length: 2}"]
    )
    assert predict(FEVER, "--config", system).lines[0].count(" ") <= 1
    assert predict(FEVER, "--config", system, "--decoder.max_length", 20).lines == ["I have a fever."]
    predict(FEVER, "--config", system, "--decoder", "greedy", "--n_best", 2).refused("greedy finds one")


def test_the_documented_plug_in_runs(predict):
    example = DOCS / "examples" / "no_repeats.py"
    assert example.read_text() in re.findall(r"```python\n(.*?)```", (DOCS / "decoders.md").read_text(), re.S)
    options = ["--plugins", example, "--decoder", "no_repeats", "--decoder.min_length", 9, "--n_best", 10]
    free, costly = (
        [NbestEntry.parse(line) for line in predict(FEVER, *options, "--decoder.cost", cost).lines]
        for cost in (0, 50)
    )
    assert any(entry.features["repeats"] for entry in free)
    expected = sorted((entry.total - 50 * entry.features["repeats"] for entry in free), reverse=True)
    assert [entry.total for entry in costly] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--decoder", "bean"], "choose from beam"),
        (["--decoder.beam_sise", 3], "no option beam_sise"),
        (["--decoder.beam_size", "many"], "beam_size"),
        (["--decoder.beam_size", 5000], "between 1 and 1000"),
        (["--decoder.min_length", 9, "--decoder.max_length", 3], "max_length"),
        (["--n_best", 11], "above the beam size"),
        (["--n_best", 0], "at least 1"),
        (["--weights", 1, 2], "one weight for each"),
        (["--word_penalty", -1], "word_penalty"),
        (["--word_penalty", 1, "--length_normalization", 1], "alternatives"),
        (["--precision", "int4"], "precision"),
        (["--encoding", "klingon"], "unknown --encoding"),
        (["--batchsize", 3], "--batchsize"),
        (["--trainer.devises", 2], "devises"),
        (["--trainer.accelerator", "abacus"], "abacus"),
        (["--models", "missing.ckpt"], "missing.ckpt"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--output", "/proc/none/out"], "cannot write"),
    ],
)
def test_a_mistake_is_one_line(predict, options, phrase):
    result = predict(FEVER, *options)
    result.refused(phrase)
    assert result.out == "" and result.err.count("\n") == 1


def test_an_input_is_never_overwritten_and_a_failure_keeps_the_output(run, predict, tmp_path):
    predict(FEVER, "--output", tmp_path / "input").refused("also an input")
    predict(FEVER, "--output", run.l2r).refused("also an input")
    output = write_lines(tmp_path / "output", ["earlier"])
    predict(f"{FEVER}\n{'𠮷' * 1000}", "--output", output, "--window", 1).refused("line 2")
    assert output.read_text() == "earlier\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input", "output"]


def test_a_terminal_is_answered_at_once_and_a_closed_pipe_ends_quietly(run):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*MMNMT, "predict", "--ckpt_path", run.l2r],
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        os.write(keyboard, f"{FEVER}\n".encode())
        threading.Thread(target=lambda: time.sleep(60) or process.kill(), daemon=True).start()  # never hang
        answer = process.stdout.readline()
        process.stdout.close()
        os.write(keyboard, f"{FEVER}\n".encode())
        assert (answer, process.stderr.read(), process.wait()) == (b"I have a fever.\n", b"", 141)


@pytest.mark.parametrize("given_as", ["--input", "standard input", "score"])
def test_a_file_with_a_line_past_the_limit_is_refused_before_any_output(run, tmp_path, mmnmt, given_as):
    path = write_lines(tmp_path / "input", [FEVER] * 2001 + ["𠮷" * 750])
    if given_as == "standard input":
        with path.open() as stream:
            result = finish(start("predict", "--models", run.l2r, stdin=stream))
    elif given_as == "score":
        target = write_lines(tmp_path / "target", ["I have a fever."] * 2002)
        result = mmnmt("score", "--models", run.l2r, "--source", path, "--target", target)
    else:
        result = mmnmt("predict", "--models", run.l2r, "--input", path)
    result.refused("line 2002", "2,000")
    assert result.out == ""
