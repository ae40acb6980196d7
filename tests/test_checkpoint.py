import shutil
import sys

import pytest
import torch

from mmnmt import Translator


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
            "damaged",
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
