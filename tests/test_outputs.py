"""Where results go: archives, open files, and never into an input."""

import bz2
import gzip
import lzma
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import write_lines

from mmnmt import UserError
from mmnmt.files import can_reread, refuse_to_overwrite, write_output, write_whole
from mmnmt.text.lines import read_lines


@contextmanager
def redirected(descriptor, path, mode):
    """What the shell's `<` and `>>` do."""
    saved = os.dup(descriptor)
    with path.open(mode) as file:
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", None)])
def test_an_output_is_compressed_as_its_name_says(run, mmnmt, tmp_path, suffix, module):
    predict, output = ["predict", "--models", run.l2r, "--input", run.dev_ja], tmp_path / f"out.{suffix}"
    expected = mmnmt(*predict)
    assert mmnmt(*predict, "--output", output, "--window", 8).lines == []
    if module:
        assert module.decompress(output.read_bytes()).decode() == expected.out
    else:
        assert output.read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    with pytest.raises(KeyboardInterrupt), write_output(output) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert list(read_lines(output)) == expected.lines and list(tmp_path.iterdir()) == [output]


def test_a_download_or_checkpoint_is_stored_as_it_is(tmp_path):
    with write_whole(tmp_path / "a.gz") as stream:
        stream.write(b"bytes")
    assert (tmp_path / "a.gz").read_bytes() == b"bytes"


@pytest.mark.parametrize(
    ("name", "descriptor"), [("/dev/stdout", 1), ("/dev/stderr", 2), ("/dev/fd/1", 1), ("/proc/self/fd/2", 2)]
)
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_an_open_file_is_written_where_it_stands(tmp_path, name, descriptor, mode):
    if not Path(name).exists():
        pytest.skip(f"this system has no {name}")
    log = write_lines(tmp_path / "log", ["old"])
    (tmp_path / "link").symlink_to(name)
    with redirected(descriptor, log, mode):
        os.write(descriptor, b"before\n")
        with write_whole(tmp_path / "link") as stream:
            stream.write(b"result\n")
        os.write(descriptor, b"after\n")
    assert log.read_text().split() == ["old"] * (mode == "ab") + ["before", "result", "after"]


def test_files_and_standard_input_need_no_dev_fd(tmp_path, monkeypatch):
    def without_dev_fd(call):
        def guarded(path, *more, **options):
            assert not str(path).startswith(("/dev", "/proc"))
            return call(path, *more, **options)

        return guarded

    with monkeypatch.context() as patch:
        for name in "stat", "lstat", "readlink":
            patch.setattr(os, name, without_dev_fd(getattr(os, name)))
        with write_output(path := tmp_path / "text") as stream:
            stream.write(b"a\nb\nc\n")
        with redirected(0, path, "rb"):
            os.read(0, 2)  # as an earlier command of a script may have
            assert can_reread(None) and list(read_lines(None)) == list(read_lines(None)) == ["b", "c"]
            with pytest.raises(UserError, match="also an input"):
                refuse_to_overwrite(path, [None])


def test_a_file_that_is_open_for_reading_is_not_written(tmp_path):
    path = write_lines(tmp_path / "input", ["mine"])
    with redirected(0, path, "rb"), pytest.raises(UserError, match="cannot write"):
        write_whole(Path("/dev/stdin")).__enter__()
    assert path.read_text() == "mine\n"


@pytest.mark.parametrize("command", ["predict", "tune"])
def test_commands_append_to_a_log(run, mmnmt, tmp_path, command):
    options = {
        "predict": ["--input", run.dev_ja, "--output"],
        "tune": ["--dev", run.dev_ja, run.dev_en, "--out"],
    }
    log = write_lines(tmp_path / "log", ["old"])
    with redirected(1, log, "ab"):
        assert mmnmt(command, "--models", run.l2r, *options[command], "/dev/stdout").status == 0
    first, *rest = log.read_text().splitlines()
    assert first == "old" and len(rest) > 5


@pytest.mark.parametrize("command", ["predict", "predict <", "predict /dev/stdout", "score", "rerank"])
def test_standard_output_may_not_go_to_an_input(run, mmnmt, tmp_path, command):
    path = write_lines(tmp_path / "x", ["私は熱があります。"])
    other = write_lines(tmp_path / "other", ["0 ||| I have a fever. ||| F0= -1 ||| -1"])
    options = {
        "predict": ["--input", path],
        "predict <": [],
        "predict /dev/stdout": ["--input", path, "--output", "/dev/stdout"],
        "score": ["--source", other, "--target", path],
        "rerank": ["--source", path, "--nbest", other],
    }
    with redirected(0, path, "rb"), redirected(1, path, "ab"):
        result = mmnmt(command.split()[0], "--models", run.l2r, *options[command])
    result.refused("also an input")
    assert path.read_text() == "私は熱があります。\n"


def test_text_never_replaces_a_checkpoint(run, mmnmt, tmp_path):
    (other := tmp_path / "other.ckpt").write_bytes(run.r2l.read_bytes())
    mmnmt("tune", "--models", run.l2r, "--dev", run.dev_ja, run.dev_en, "--out", other).refused(
        "is a checkpoint"
    )
    mmnmt("predict", "--models", run.l2r, "--input", run.dev_ja, "--output", other).refused("is a checkpoint")
    assert other.read_bytes() == run.r2l.read_bytes()
