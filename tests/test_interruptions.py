"""Signals, resuming, early stopping, failed saves, replacing a run and fine-tuning."""

import errno
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from conftest import TRANSFORMER_CONFIG, finish, start, tiny_fit, weights, write_lines

from mmnmt import Translator
from mmnmt.checkpoint import read_checkpoint
from mmnmt.runtime.stop_signals import STOP_SIGNALS
from mmnmt.training.module import TranslationModule
from mmnmt.training.saving import Checkpoints

# 5 updates an epoch, so 20 in all, with the rate halved at updates 11 and 16.
TWENTY = ["--data.batch_size", 60, "--trainer.max_epochs", 4, "--seed_everything", 1]
TWENTY += ["--model.schedule", "Halving", "--model.schedule.full_epochs", 2, "--length_ratio.target", "null"]


@pytest.fixture
def steps(monkeypatch):
    """Records each step's batch and rate. `steps.at[n]` is called on the loss of update n, from 1."""

    class Steps(list):
        at = None

    seen, training_step = Steps(), TranslationModule.training_step
    seen.at = {}

    def watched(module, batch, index):
        seen.append((batch.pairs.target.tolist(), module.trainer.optimizers[0].param_groups[-1]["lr"]))
        loss = training_step(module, batch, index)
        return seen.at.pop(module.global_step + 1, lambda loss: loss)(loss)

    monkeypatch.setattr(TranslationModule, "training_step", watched)
    return seen


def sending(number):
    return lambda loss: os.kill(os.getpid(), number) or loss


@pytest.mark.parametrize(
    ("number", "stop", "more"),
    [
        (signal.SIGTERM, 7, []),
        (STOP_SIGNALS[-1], 7, []),  # a hang-up, unless the tests run under nohup
        (signal.SIGINT, 10, []),  # an epoch's last
        (signal.SIGTERM, 14, ["--trainer.accumulate_grad_batches", 2, "--data.batch_size", 30]),
        (
            signal.SIGTERM,
            7,
            ["--config", TRANSFORMER_CONFIG, "--data.batch_size", 500, "--trainer.max_epochs", 3],
        ),
    ],
)
def test_a_resumed_run_has_the_same_batches_rates_and_weights(
    run, mmnmt, tmp_path, steps, number, stop, more
):
    assert mmnmt(*tiny_fit(run.corpus, tmp_path / "whole", *TWENTY, *more)).status == 0
    unbroken, command = (
        steps[:],
        tiny_fit(run.corpus, tmp_path / "broken", *TWENTY, *more, "--ckpt_path", "last"),
    )
    steps.clear()
    steps.at[stop] = sending(number)
    assert mmnmt(*command).status == 128 + number
    assert read_checkpoint(tmp_path / "broken/last.ckpt")["global_step"] == stop
    assert mmnmt(*command).status == 0
    assert steps == unbroken and len({rate for _, rate in steps}) > 1
    for name in "last.ckpt", "best.ckpt":
        torch.testing.assert_close(
            *(weights(tmp_path / kind / name) for kind in ("broken", "whole")), atol=0, rtol=0
        )


def test_a_change_on_resuming_is_applied_or_refused_aloud(run, mmnmt, tmp_path, steps):
    command = tiny_fit(run.corpus, tmp_path / "run", *TWENTY, "--ckpt_path", "last")
    steps.at[7] = sending(signal.SIGTERM)
    assert mmnmt(*command).status == 143
    mmnmt(*command, "--data.batch_size", 10).refused("60 sentences", "10 sentences")
    mmnmt(*command, "--model.direction", "r2l").refused("direction l2r")
    assert mmnmt(*run.prepare(tmp_path / "other", "--train", run.dev_ja, run.dev_en)).status == 0
    mmnmt(*command, "--data.dir", tmp_path / "other").refused("the corpus has changed")
    resumed = mmnmt(*command, "--model.optimizer.rate", 0.01)
    assert "resuming with optimizer Muon(rate=0.01" in resumed.err
    assert [rate for _, rate in steps[6:8]] == [0.06, 0.01]


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(run, mmnmt, tmp_path, steps):
    steps.at[8] = lambda loss: loss * torch.nan
    mmnmt(*tiny_fit(run.corpus, tmp_path, *TWENTY, "--checkpoints.every_minutes", 0)).refused("NaN", "step 8")
    assert read_checkpoint(tmp_path / "last.ckpt")["global_step"] == 7
    assert Translator.load(tmp_path / "last.ckpt").translate(["熱"]) != [""]


def test_a_full_disk_names_the_cause_and_keeps_the_checkpoint_before(
    run, mmnmt, tmp_path, steps, monkeypatch
):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    steps.at[7] = lambda loss: monkeypatch.setattr(os, "fsync", no_space) or loss
    mmnmt(*tiny_fit(run.corpus, tmp_path, *TWENTY)).refused("cannot write", "No space left")
    assert read_checkpoint(tmp_path / "last.ckpt")["global_step"] == 5 and not list(
        tmp_path.glob(".*.partial")
    )


def test_sigkill_during_a_save_leaves_the_checkpoint_before(run, mmnmt, tmp_path):
    dying = (
        "import os, torch; from mmnmt.cli.main import main; save = torch.save\n"
        "def half(content, file):\n"
        "    save(content, file)\n"
        "    if content['global_step'] == 10: file.truncate(file.tell() // 2); os.kill(os.getpid(), 9)\n"
        "torch.save = half; main()"
    )
    command = tiny_fit(run.corpus, tmp_path, *TWENTY, "--ckpt_path", "last")
    assert finish(start(*command, launcher=[sys.executable, "-c", dying])).status == -signal.SIGKILL
    assert [read_checkpoint(tmp_path / name)["global_step"] for name in ("best.ckpt", "last.ckpt")] == [5, 5]
    assert mmnmt(*command).status == 0 and not list(tmp_path.glob(".*.partial"))


def test_sigterm_ends_predict_and_keeps_the_output_file(run, tmp_path):
    output = write_lines(tmp_path / "output", ["earlier"])
    process = start("predict", "--models", run.l2r, "--output", output, "--window", 1)
    print("熱", file=process.stdin, flush=True)
    while not any(path.stat().st_size for path in tmp_path.glob(".*.partial")) and process.poll() is None:
        time.sleep(0.05)
    process.terminate()
    assert process.wait(60) == 143 and "Traceback" not in finish(process).err
    assert output.read_text() == "earlier\n" and len(list(tmp_path.iterdir())) == 1


def test_finetuning_keeps_the_text_pipeline_and_starts_from_the_weights(run, mmnmt, tmp_path):
    pairs = write_lines(tmp_path / "pairs.tsv", ["私は熱があります。\tI have some pain."] * 32)
    for name, more in ("own", []), ("kept", ["--text_from", run.l2r]):
        assert mmnmt(*run.prepare(tmp_path / name, "--train", pairs, "--dev", pairs, *more)).status == 0
    options = [
        "--finetune_from",
        run.l2r,
        "--model.optimizer.rate",
        0.01,
        "--model.optimizer.adamw_rate",
        0.01,
    ]
    mmnmt(*tiny_fit(tmp_path / "own", tmp_path, *options)).refused("--text_from")
    mmnmt(*tiny_fit(tmp_path / "kept", run.l2r.parent, *options, "--overwrite")).refused("would overwrite")
    assert mmnmt(*tiny_fit(tmp_path / "kept", tmp_path, *options)).status == 0
    new, old = Translator.load(tmp_path / "best.ckpt").translate(["私は熱があります。", "母は咳があります。"])
    assert new == "I have some pain." and old.startswith("My mother has")


EARLY_STOPPING = Path(__file__).parent.parent / "docs/examples/early_stopping.yaml"


@pytest.mark.parametrize(
    ("more", "last_step", "breaks"),
    [
        ([], 20, [10, 12, 20]),
        (["--trainer.min_epochs", 5], 25, [22]),
        (["--trainer.val_check_interval", 2], 9, [4, 5, 7, 9]),  # validates after updates 2, 4, 7 and 9
    ],
)
def test_early_stopping_stops_a_resumed_run_where_it_stops_an_unbroken_one(
    run, mmnmt, tmp_path, steps, more, last_step, breaks
):
    # No gain is large enough, so the fourth validation stops it.
    options = [*TWENTY, "--config", EARLY_STOPPING, "--trainer.callbacks.min_delta", 100, *more]
    assert mmnmt(*tiny_fit(run.corpus, tmp_path / "whole", *options)).status == 0
    unbroken, command = steps[:], tiny_fit(run.corpus, tmp_path / "broken", *options, "--ckpt_path", "last")
    assert len(unbroken) == last_step
    steps.clear()
    for stop in breaks:
        steps.at[stop] = sending(signal.SIGTERM)
        assert mmnmt(*command).status == 143
    assert mmnmt(*command).status == 0
    again = mmnmt(*command)
    assert again.status == 0 and "stopped early" in again.err and steps == unbroken
    torch.testing.assert_close(
        *(weights(tmp_path / kind / "best.ckpt") for kind in ("broken", "whole")), atol=0, rtol=0
    )


@pytest.fixture
def earlier(run, transformer, tmp_path):
    """A finished run of seed 0, with epoch-7.ckpt and epoch-8.ckpt."""
    return shutil.copytree(transformer.parent, tmp_path / "run")


def resumption(folder):
    """The arguments that resume a run from its own saved config."""
    return [
        "fit",
        "--config",
        folder / "config.yaml",
        "--trainer.default_root_dir",
        folder,
        "--ckpt_path",
        "last",
    ]


def run_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}


def seeds(folder):
    """Of each checkpoint, and of config.yaml."""
    found = {path.name: read_checkpoint(path)["mmnmt"]["training"]["seed"] for path in folder.glob("*.ckpt")}
    return found | {
        path.name: yaml.safe_load(path.read_text())["seed_everything"] for path in folder.glob("*.yaml")
    }


@pytest.mark.parametrize(
    ("options", "event"),
    [
        (["--trainer.val_check_interval", 1000], None),
        (["--trainer.max_epochs", 0], None),
        ([], lambda loss: loss * torch.nan),
        ([], sending(signal.SIGTERM)),
    ],
    ids=["bad option", "no epochs", "NaN", "signal"],
)
def test_overwrite_keeps_the_earlier_run_until_the_new_has_a_model(
    run, mmnmt, earlier, steps, options, event
):
    before = run_files(earlier)
    if event:
        steps.at[3] = event
    result = mmnmt(*tiny_fit(run.corpus, earlier, *TWENTY, "--overwrite", *options))
    assert result.status and run_files(earlier) == before
    resumed = mmnmt(*resumption(earlier))
    assert resumed.status == 0 and set(seeds(earlier).values()) == {0}


def test_an_interrupted_replacement_resumes_and_takes_nothing_from_the_earlier_run(
    run, mmnmt, earlier, tmp_path, steps
):
    options = [*TWENTY, "--checkpoints.average_last", 2]
    assert mmnmt(*tiny_fit(run.corpus, tmp_path / "whole", *options)).status == 0
    unbroken, command = steps[:], tiny_fit(run.corpus, earlier, *options, "--overwrite")
    steps.clear()
    steps.at = {3: sending(signal.SIGTERM), 7: sending(signal.SIGTERM)}
    assert mmnmt(*command).status == mmnmt(*command, "--ckpt_path", "last").status == 143
    assert seeds(earlier) == dict.fromkeys(["best.ckpt", "last.ckpt", "epoch-1.ckpt", "config.yaml"], 1)
    assert mmnmt(*command, "--ckpt_path", "last").status == 0 and steps == unbroken
    assert seeds(earlier) == seeds(tmp_path / "whole") and not (earlier / ".replacement").exists()
    torch.testing.assert_close(weights(earlier / "best.ckpt"), weights(tmp_path / "whole/best.ckpt"))


def test_at_no_moment_of_a_replacement_are_two_runs_mixed(run, mmnmt, earlier, monkeypatch):
    moments = []

    def watched(change):
        return lambda *arguments, **options: (change(*arguments, **options), moments.append(seeds(earlier)))[
            0
        ]

    for name in "replace", "unlink":
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    assert (
        mmnmt(*tiny_fit(run.corpus, earlier, *TWENTY, "--trainer.max_epochs", 1, "--overwrite")).status == 0
    )
    assert all(set(moment.values()) == {moment["best.ckpt"]} for moment in moments)
    assert (moments[0]["best.ckpt"], moments[-1]["best.ckpt"]) == (0, 1)


def test_a_refused_resumption_leaves_the_config(run, mmnmt, earlier):
    before = run_files(earlier)
    mmnmt(*resumption(earlier), "--checkpoints.monitor", "val_bleu").refused("monitor val_loss")
    assert run_files(earlier) == before


def test_a_second_fit_in_a_folder_is_refused_until_the_first_is_dead(run, mmnmt, tmp_path):
    command = tiny_fit(run.corpus, tmp_path, *TWENTY)
    first = start(*command, "--trainer.max_epochs", 100_000)
    try:
        while not (tmp_path / "last.ckpt").exists() and first.poll() is None:
            time.sleep(0.02)
        for more in [], ["--overwrite"], ["--ckpt_path", "last"]:
            mmnmt(*command, *more).refused("another fit is running", tmp_path)
    finally:
        first.kill()
    assert finish(first).status == -signal.SIGKILL
    epochs = torch.load(tmp_path / "last.ckpt", weights_only=True)["epoch"] + 2
    assert mmnmt(*command, "--ckpt_path", "last", "--trainer.max_epochs", epochs).status == 0


def test_a_signal_after_the_last_update_stops_and_the_resumed_run_tunes(run, mmnmt, tmp_path, monkeypatch):
    command = tiny_fit(run.corpus, tmp_path, "--trainer.max_epochs", 2, "--ckpt_path", "last")
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_train_end", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert mmnmt(*command).status == 143
    assert read_checkpoint(tmp_path / "best.ckpt")["mmnmt"]["word_penalty"] is None
    assert mmnmt(*command).status == 0
    assert read_checkpoint(tmp_path / "best.ckpt")["mmnmt"]["word_penalty"] is not None
