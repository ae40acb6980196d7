"""No file on a command line is ignored."""

from pathlib import Path

import pytest
import yaml
from conftest import write_lines

from mmnmt import UserError
from mmnmt.cli.parsing import command_parser


def test_a_repeated_list_adds_up(run, mmnmt):
    predict = ["predict", "--input", run.dev_ja, "--n_best", 2]
    together = mmnmt(*predict, "--models", run.l2r, run.l2rb, "--weights", 1, 3).lines
    apart = mmnmt(*predict, "--models", run.l2r, "--weights", 1, f"--models={run.l2rb}", "--weights", 3).lines
    assert apart == together != mmnmt(*predict, "--models", run.l2rb).lines


@pytest.mark.parametrize("position", [0, 2, 6])
def test_the_command_line_replaces_a_configs_files_wherever_it_stands(tmp_path, position):
    parser = command_parser("evaluate")
    parser.add_argument("--reference", type=Path, nargs=1)
    parser.add_argument("--input", type=Path)
    parser.add_argument("hypotheses", type=Path, nargs="*")
    words = ["--reference", "a", "--input", "b", "--reference", "c", "d"]
    words[position:position] = [
        "--config",
        str(write_lines(tmp_path / "c.yaml", ["reference: [x]", "input: y"])),
    ]
    options = parser.parse_args(words)
    assert (options.reference, options.input) == ([Path("a"), Path("c")], Path("b"))
    assert options.hypotheses == [Path("d")]
    assert parser.parse_args(["--config", '{"reference": "x"}']).reference == [Path("x")]


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("predict", "--input"),
        ("predict", "--output"),
        ("predict", "--ckpt_path"),
        ("score", "--source"),
        ("rerank", "--nbest"),
        ("tune", "--out"),
        ("prepare", "--out"),
        ("prepare", "--text_from"),
        ("average", "--out"),
    ],
)
def test_a_second_file_is_refused_where_one_is_taken(run, mmnmt, command, option):
    mmnmt(command, option, run.dev_ja, option, run.dev_en).refused(option, run.dev_ja, run.dev_en)


def test_one_file_may_be_named_twice_and_a_later_number_wins():
    parser = command_parser("predict")
    parser.add_argument("--input", type=Path)
    parser.add_argument("--window", type=int)
    options = parser.parse_args(["--input", "a", "--window", "1", "--input", "./a", "--window", "2"])
    assert (options.input, options.window) == (Path("a"), 2)


def test_a_bracketed_list_is_not_dropped_for_a_second():
    parser = command_parser("experiment")
    parser.add_argument("--corpus.train", type=list[str])
    assert parser.parse_args(["--corpus.train", "[a]", "--corpus.train+", "b"]).corpus.train == ["a", "b"]
    with pytest.raises(UserError, match="given twice"):
        parser.parse_args(["--corpus.train", "[a]", "--corpus.train", "[b]"])


def test_a_printed_config_repeats_several_corpora(run, mmnmt, tmp_path, capfd):
    pairs = write_lines(tmp_path / "a.txt", ["はい\tYes"])
    with pytest.raises(SystemExit):
        mmnmt(*run.prepare(tmp_path / "corpus", "--train", pairs, "--train", pairs, "--print_config"))
    config = write_lines(tmp_path / "config.yaml", [capfd.readouterr().out])
    assert yaml.safe_load(config.read_text())["train"] == [[str(pairs)]] * 2
    assert mmnmt("prepare", "--config", config).lines[0].split()[-1] == "2"
