"""What each format version stored. These files must never be regenerated: every later release opens them."""

import shutil
from pathlib import Path

import pytest
from conftest import tiny_fit

from mmnmt import TranslationModule, Translator
from mmnmt.checkpoint import read_checkpoint
from mmnmt.data.corpus import Corpus
from mmnmt.text.nbest import NbestEntry

V1, V2 = (Path(__file__).parent / "formats" / name for name in ("v1", "v2"))
every_version = pytest.mark.parametrize("stored", [V1, V2], ids=["v1", "v2"])


@every_version
def test_a_system_file_and_its_checkpoints_give_the_stored_n_best(mmnmt, stored):
    options = ["--config", stored / "system.yaml", "--input", stored / "input.ja", "--n_best", 2]
    lines = mmnmt("predict", *options).lines, (stored / "expected.nbest").read_text().splitlines()
    for found, expected in zip(*(map(NbestEntry.parse, own) for own in lines), strict=True):
        assert (found.line, found.text) == (expected.line, expected.text)
        assert found.features == pytest.approx(expected.features, abs=1e-3)
        assert found.total == pytest.approx(expected.total, abs=1e-3)


@every_version
def test_a_corpus_opens_and_a_run_resumes_on_it(mmnmt, tmp_path, stored):
    corpus = Corpus(stored / "corpus")
    assert corpus.text.target.decode(corpus.train[1].padded([0])[0]) == "I have a fever."
    shutil.copy(stored / "lstm-last.ckpt", tmp_path / "last.ckpt")
    options = ["--config", stored / "lstm.yaml", "--trainer.max_epochs", 21, "--ckpt_path", "last"]
    result = mmnmt(*tiny_fit(stored / "corpus", tmp_path, *options))
    assert result.status == 0 and result.err.count("dev loss") == result.err.count("epoch 21 of 21") == 1
    assert "resuming with" not in result.err


@every_version
@pytest.mark.parametrize("name", ["lstm.ckpt", "transformer.ckpt"])
def test_the_weights_keep_the_order_that_an_optimizers_state_goes_by(stored, name):
    module = TranslationModule.load_from_checkpoint(stored / name)
    assert list(module.state_dict()) == list(read_checkpoint(stored / name)["state_dict"])


def test_an_imported_model_gives_the_score_that_transformers_gave():
    translator = Translator.load(V2 / "imported.ckpt")
    assert translator.score(["Two dogs play."], ["Zwei Hunde."]) == pytest.approx([-54.5648], abs=1e-3)
    assert translator.system.models[0].origin["licence"] == "mit"


def test_a_version_1_model_is_fine_tuned_into_version_2(mmnmt, run, tmp_path):
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--text_from", V1 / "lstm.ckpt")).status == 0
    options = ["--config", V1 / "lstm.yaml", "--finetune_from", V1 / "lstm.ckpt", "--trainer.max_steps", 2]
    assert (
        mmnmt(*tiny_fit(tmp_path / "corpus", tmp_path, *options, "--length_ratio.target", "null")).status == 0
    )
    ensemble = ["--models", V1 / "lstm.ckpt", tmp_path / "best.ckpt", "--decoder", "ensemble_beam"]
    assert len(mmnmt("predict", *ensemble, "--input", V1 / "input.ja").lines) == 4
