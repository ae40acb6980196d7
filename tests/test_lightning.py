"""The module under a user's own Trainer, and the commands as LightningCLIs."""

import csv
import json

import pytest
import torch
import yaml
from conftest import logged, write_lines
from lightning import Callback, Trainer
from torch.utils.data import DataLoader

from mmnmt import TranslationModule, Translator, UserError, load_system
from mmnmt.decoding import Beam
from mmnmt.networks import Lstm
from mmnmt.training.data import CorpusData

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False, "accelerator": "cpu"}


@pytest.fixture(scope="module")
def sentences(run):
    return [*run.dev_ja.read_text().splitlines(), ""]


def predicted(module, sentences):
    batches = Trainer(**QUIET).predict(module, DataLoader(sentences, batch_size=16))
    assert list(map(len, batches)) == [16, len(sentences) - 16]
    return [[entry.text for entry in entries] for batch in batches for entries in batch]


def texts(translator, sentences, n):
    return [[entry.text for entry in entries] for entries in translator.n_best(sentences, n)]


def test_a_checkpoint_predicts_what_the_translator_does(run, transformer, sentences):
    for path in run.l2r, transformer:
        module = TranslationModule.load_from_checkpoint(path)
        assert predicted(module, sentences) == texts(Translator.load(path), sentences, 10)
    module = TranslationModule.load_from_checkpoint(run.l2r, decoder=Beam(beam_size=2), word_penalty=3)
    assert predicted(module, sentences) == texts(
        Translator.load(run.l2r, Beam(beam_size=2), None, 3), sentences, 2
    )


def test_a_whole_system_predicts_under_a_trainer(run, sentences):
    translator = Translator.load([run.l2r, run.l2rb, run.r2l])
    assert predicted(TranslationModule.from_translator(translator), sentences) == texts(
        translator, sentences, 10
    )


def test_a_module_predicts_with_the_weights_that_it_has_just_learnt(run, sentences, tmp_path):
    data, trainer = CorpusData(run.corpus), Trainer(max_epochs=1, **QUIET)
    torch.manual_seed(0)
    module = TranslationModule(data.text, "r2l", Lstm(16, 16, 1))
    trainer.fit(module, data)
    before = predicted(module, sentences)
    (trainer := Trainer(max_epochs=3, **QUIET)).fit(module, data)
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    assert (
        before != predicted(module, sentences) == texts(Translator.load(tmp_path / "own.ckpt"), sentences, 10)
    )


class Recorder(Callback):
    def __init__(self, path: str):
        self.path = path

    def on_predict_batch_end(self, trainer, module, outputs, batch, *_):
        with open(self.path, "a") as stream:  # noqa: PTH123
            pairs = zip(batch, outputs, strict=True)
            stream.writelines(f"{source.text}\t{found[0].text}\n" for source, found in pairs)


def test_predict_gives_callbacks_its_sentences_and_loggers_its_settings(run, mmnmt, tmp_path):
    callback = {"class_path": f"{__name__}.Recorder", "init_args": {"path": str(tmp_path / "seen")}}
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": str(tmp_path), "name": "logs"}}
    options = ["--trainer.callbacks", json.dumps(callback), "--trainer.logger", json.dumps(logger)]
    lines = mmnmt("predict", "--models", run.l2r, "--input", run.dev_ja, "--window", 8, *options).lines
    with (tmp_path / "seen").open() as stream:
        sources, seen = zip(*csv.reader(stream, "excel-tab"), strict=True)
    assert (list(sources), list(seen)) == (run.dev_ja.read_text().splitlines(), lines)
    assert (
        logged(tmp_path, "lines") == [21]
        and "best.ckpt" in (tmp_path / "logs/version_0/hparams.yaml").read_text()
    )


def test_a_printed_config_repeats_the_command_from_anywhere(run, mmnmt, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(run.folder)
    options = ["--models", "l2r/best.ckpt", "r2l/best.ckpt", "--decoder.beam_size", 3, "--decoder", "mbr"]
    options += ["--decoder.pool", "--n_best", 5, "--input", run.dev_ja, "--word_penalty", 2]
    expected = mmnmt("predict", *options).lines
    with pytest.raises(SystemExit):
        mmnmt("predict", *options, "--print_config")
    printed = capfd.readouterr().out
    assert yaml.safe_load(printed)["decoder"]["name"] == "mbr"
    assert mmnmt("predict", "--config", write_lines(tmp_path / "config.yaml", [printed])).lines == expected


def test_validate_gives_the_scores_that_fit_logged(run, mmnmt, tmp_path):
    folder = run.r2l.parent
    best = logged(folder, "val_loss").index(min(logged(folder, "val_loss")))
    for options in ["--ckpt_path", run.r2l, "--data.dir", run.corpus], ["--config", folder / "config.yaml"]:
        scores = dict(map(str.split, mmnmt("validate", *options).lines))
        assert scores.keys() == {"val_loss", "val_bleu", "val_length_ratio"}
        for name, score in scores.items():
            assert float(score) == pytest.approx(logged(folder, name)[best], abs=1e-4)
    assert mmnmt(*run.prepare(tmp_path, "--vocab_size", 40)).status == 0
    mmnmt("validate", "--ckpt_path", run.r2l, "--data.dir", tmp_path).refused("--text_from")


def test_a_trainers_ckpt_path_must_fit_the_module(run, sentences):
    module, loader = TranslationModule.load_from_checkpoint(run.l2r), DataLoader(sentences, batch_size=99)
    for wrong in module, TranslationModule.from_translator(Translator.load(run.r2l)):
        with pytest.raises(UserError, match="another direction"):
            Trainer(**QUIET).predict(wrong, loader, ckpt_path=run.r2l)
    (found,) = Trainer(**QUIET).predict(module, loader, ckpt_path=run.l2rb)
    assert found == Translator.load(run.l2rb).n_best(sentences, 10)


def test_lines_are_numbered_through_the_batches(run, sentences):
    module = TranslationModule.load_from_checkpoint(run.l2r, decoder="stochastic_beam", seed=1)
    assert predicted(module, sentences) == texts(
        Translator.load(run.l2r, "stochastic_beam", seed=1), sentences, 10
    )
    with pytest.raises(UserError, match="line 18"):
        predicted(module, [*sentences[:17], "x" * 10_001])
    with pytest.raises(UserError, match="DataLoader"):
        Trainer(**QUIET).predict(module, sentences)


def test_a_logger_and_a_callback_take_their_arguments_as_in_fit(run, mmnmt, tmp_path):
    command = ["predict", "--models", run.l2r, "--input", run.dev_ja]
    command += ["--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", tmp_path]
    command += ["--trainer.callbacks", "Timer", "--trainer.callbacks.duration", "00:00:10:00"]
    assert len(mmnmt(*command).lines) == 21
    assert "interval: step" in next(tmp_path.rglob("hparams.yaml")).read_text()


def test_a_system_file_opens_in_python(run, mmnmt, sentences, tmp_path):
    tune = ["tune", "--models", run.l2r, run.r2l, "--dev", run.dev_ja, run.dev_en, "--decoder.beam_size", 3]
    system = tmp_path / "system.yaml"
    assert mmnmt(*tune, "--fast", "--out", system).status == 0
    expected = mmnmt("predict", "--config", system, "--input", run.dev_ja, "--n_best", 1).lines
    translator = load_system(system)
    assert translator.decoder.beam_size == 3
    assert [entries[0].total for entries in translator.n_best(sentences[:-1], 1)] == pytest.approx(
        [float(line.split("|||")[3]) for line in expected], abs=1e-3
    )
    with pytest.raises(UserError, match="load_system"):
        Translator.load(system)
    with pytest.raises(UserError, match="not a system file"):
        load_system(run.dev_en)
