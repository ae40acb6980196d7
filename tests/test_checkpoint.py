import gc
import os
import pickle
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch
from conftest import tiny_fit, weights

from mmnmt import Translator, UserError
from mmnmt.checkpoint import load_model, read_checkpoint, write_checkpoint
from mmnmt.decoding import BidirectionalRerank


def edited(run, path, edit):
    checkpoint = torch.load(run.l2r, weights_only=True)
    edit(checkpoint)
    torch.save(checkpoint, path)
    return path


def test_a_checkpoint_alone_translates_raw_text(run, tmp_path, monkeypatch):
    shutil.copy(run.r2l, tmp_path / "copy.ckpt")
    monkeypatch.chdir(tmp_path)
    assert str(run.folder).encode() not in (tmp_path / "copy.ckpt").read_bytes()
    assert Translator.load("copy.ckpt").translate(["母は今日頭痛があります。"]) == [
        "My mother has a headache today."
    ]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(
    "fault", ["cut", "text", "foreign", "pickled", "newer", "class path", "missing weight"]
)
def test_a_bad_checkpoint_is_one_line_and_runs_nothing(run, tmp_path, mmnmt, fault):
    path, trap = tmp_path / "bad.ckpt", tmp_path / "sprung"
    make, message = {
        "cut": (lambda: path.write_bytes(run.l2r.read_bytes()[:5000]), "cut short"),
        "text": (lambda: path.write_text("hello"), "not an mmnmt checkpoint"),
        "foreign": (lambda: torch.save({"state_dict": {}}, path), "not an mmnmt checkpoint"),
        "pickled": (lambda: edited(run, path, lambda c: c.update(extra=Trap(trap))), "Python objects"),
        "newer": (lambda: edited(run, path, lambda c: c["mmnmt"].update(format_version=99)), "version 99"),
        "class path": (
            lambda: edited(run, path, lambda c: c["mmnmt"].update(architecture="this.s")),
            "--plugins",
        ),
        "missing weight": (lambda: edited(run, path, lambda c: c["state_dict"].popitem()), "damaged"),
    }[fault]
    make()
    mmnmt("predict", "--ckpt_path", path, "--input", run.dev_ja).refused(path, message)
    assert not trap.exists() and "this" not in sys.modules


def test_one_nan_weight_names_its_model(run, tmp_path, mmnmt):
    path = edited(
        run,
        tmp_path / "nan.ckpt",
        lambda c: c["state_dict"]["network.source_embedding"][5, 0].fill_(torch.nan),
    )
    mmnmt("predict", "--models", run.l2r, path, "--input", run.dev_ja).refused(path, "NaN")


def zero_some_weights(path):
    """In place, in the middle of the largest tensor."""
    with ZipFile(path) as archive:
        tensors = [record for record in archive.infolist() if "/data/" in record.filename]
    record = max(tensors, key=lambda record: record.file_size)
    with path.open("r+b") as stream:
        stream.seek(record.header_offset + record.file_size // 2)
        stream.write(bytes(512))


@pytest.mark.parametrize("use", ["predict", "resume", "finetune", "average", "prepare"])
def test_zeros_inside_a_checkpoint_are_refused_wherever_it_is_read(run, mmnmt, tmp_path, use):
    path = shutil.copy(run.l2r.with_name("last.ckpt"), tmp_path / "bad.ckpt")
    zero_some_weights(path)
    command = {
        "predict": ["predict", "--models", path, "--input", run.dev_ja],
        "resume": tiny_fit(run.corpus, tmp_path / "run", "--ckpt_path", path),
        "finetune": tiny_fit(run.corpus, tmp_path / "run", "--finetune_from", path),
        "average": ["average", "--models", run.l2r, path, "--out", tmp_path / "mean.ckpt"],
        "prepare": run.prepare(tmp_path / "corpus", "--text_from", path),
    }[use]
    mmnmt(*command).refused(path, "damaged")


def test_a_changed_byte_anywhere_is_refused_or_harmless(run, tmp_path):
    intact, expected, path = run.l2r.read_bytes(), weights(run.l2r), tmp_path / "changed.ckpt"
    # Thickly at the end, where the zip's directory is.
    places = [*range(0, len(intact), len(intact) // 60), *range(len(intact) - 2000, len(intact), 9)]
    refused = 0
    for place in places:
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 0xFF]) + intact[place + 1 :])
        try:
            found = read_checkpoint(path, mapped=False)["state_dict"]
        except UserError:
            refused += 1
        else:
            torch.testing.assert_close(dict(found), expected, atol=0, rtol=0)
    assert refused > 60


@pytest.mark.parametrize("change", ["replace", "delete", "chdir", "touch"])
def test_the_weights_that_were_loaded_are_the_ones_used(run, tmp_path, monkeypatch, change):
    lines, decoder = run.dev_ja.read_text().splitlines()[:3], BidirectionalRerank(low_memory=True)
    expected = Translator.load([run.l2r, run.r2l], decoder).n_best(lines, 2)
    path = shutil.copy(run.l2r, tmp_path / "model.ckpt")
    monkeypatch.chdir(tmp_path)
    translator = Translator.load(["model.ckpt", run.r2l], decoder)
    {
        "replace": lambda: write_checkpoint(read_checkpoint(run.r2l), path),
        "delete": path.unlink,
        "chdir": lambda: monkeypatch.chdir(run.folder),
        "touch": lambda: os.utime(path, (0, 0)),
    }[change]()
    assert translator.n_best(lines, 2) == translator.n_best(lines, 2) == expected  # the second reloads
    assert translator.system.models[0].path == path


@pytest.mark.parametrize("change", ["copy", "copy keeping the time", "truncate", "zeros"])
def test_a_checkpoint_written_over_in_place_never_gives_other_weights(run, tmp_path, change):
    path = shutil.copy2(run.l2r, tmp_path / "model.ckpt")
    waiting, used = Translator.load(path), Translator.load(path)
    expected = used.n_best(["熱"], 2)
    {
        "copy": lambda: shutil.copy(run.l2rb, path),
        "copy keeping the time": lambda: shutil.copystat(run.l2r, shutil.copy(run.l2rb, path)),
        "truncate": lambda: os.truncate(path, 1000),
        "zeros": lambda: zero_some_weights(path),
    }[change]()
    assert used.n_best(["熱"], 2) == expected
    with pytest.raises(UserError, match=r"written over|damaged"):
        waiting.translate(["熱"])


def test_256_models_outlive_their_files_and_then_close_them(run, tmp_path):
    paths = [shutil.copy(run.l2r, tmp_path / f"{number}.ckpt") for number in range(256)]
    translator = Translator.load(paths, "greedy")
    for path in paths:
        path.unlink()
    assert translator.translate(["母は咳があります。"]) == ["My mother has a cough."]
    held = len(list(Path("/dev/fd").iterdir()))
    del translator
    gc.collect()
    assert len(list(Path("/dev/fd").iterdir())) <= held - 256


def test_a_pickled_model_takes_no_other_weights(run, tmp_path):
    path = shutil.copy(run.l2r, tmp_path / "model.ckpt")
    pickled = pickle.dumps(load_model(path))
    assert Translator.load([pickle.loads(pickled)]).translate(["母は咳があります。"]) == [
        "My mother has a cough."
    ]
    write_checkpoint(read_checkpoint(run.l2rb), path)
    with pytest.raises(UserError, match="written over"):
        pickle.loads(pickled)


def test_the_checksum_follows_weights_and_text_but_not_the_word_penalty(run, tmp_path):
    def checksum(edit):
        return load_model(edited(run, tmp_path / "edited.ckpt", edit)).checksum

    original = load_model(run.l2r).checksum
    assert checksum(lambda c: c["mmnmt"].update(word_penalty=3.25)) == original
    assert checksum(lambda c: c["state_dict"]["network.output.bias"][7].add_(1e-3)) != original
    assert checksum(lambda c: c["mmnmt"]["text"].reverse()) != original != load_model(run.l2rb).checksum


def test_average_writes_over_no_input_and_nothing_but_a_checkpoint(run, mmnmt, tmp_path):
    model, earlier = (shutil.copy(run.l2r, tmp_path / name) for name in ("model.ckpt", "earlier.ckpt"))
    (tmp_path / "soft").symlink_to(model)
    (tmp_path / "hard").hardlink_to(model)
    notes = shutil.copy(run.dev_en, tmp_path / "notes.ckpt")
    average = ["average", "--models", run.l2r.with_name("last.ckpt"), model, "--overwrite", "--out"]
    for name in "model.ckpt", "soft", "hard":
        mmnmt(*average, tmp_path / name).refused("input", tmp_path / name)
    mmnmt(*average, notes).refused(notes, "checkpoint")
    mmnmt(*average[:-2], "--out", earlier).refused("exists", "--overwrite")
    assert model.read_bytes() == run.l2r.read_bytes() and notes.read_bytes() == run.dev_en.read_bytes()
    assert mmnmt(*average, earlier).status == 0 and load_model(earlier).word_penalty is None
