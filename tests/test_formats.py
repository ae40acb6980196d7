"""What format version 1 stored. These files must never be regenerated: every later release opens them."""

import shutil
from pathlib import Path

import pytest
from conftest import tiny_fit

from mmnmt.data.corpus import Corpus
from mmnmt.text.nbest import NbestEntry

V1 = Path(__file__).parent / "formats" / "v1"


def test_a_system_file_and_its_checkpoints_give_the_stored_n_best(mmnmt):
    lines = mmnmt("predict", "--config", V1 / "system.yaml", "--input", V1 / "input.ja", "--n_best", 2).lines
    stored = (V1 / "expected.nbest").read_text().splitlines()
    for found, expected in zip(map(NbestEntry.parse, lines), map(NbestEntry.parse, stored), strict=True):
        assert (found.line, found.text) == (expected.line, expected.text)
        assert found.features == pytest.approx(expected.features, abs=1e-3)
        assert found.total == pytest.approx(expected.total, abs=1e-3)


def test_a_corpus_opens_and_a_run_resumes_on_it(mmnmt, tmp_path):
    corpus = Corpus(V1 / "corpus")
    assert corpus.text.target.decode(corpus.train[1].padded([0])[0]) == "I have a fever."
    shutil.copy(V1 / "lstm-last.ckpt", tmp_path / "last.ckpt")
    options = ["--config", V1 / "lstm.yaml", "--trainer.max_epochs", 21, "--ckpt_path", "last"]
    result = mmnmt(*tiny_fit(V1 / "corpus", tmp_path, *options))
    assert result.status == 0 and result.err.count("dev loss") == result.err.count("epoch 21 of 21") == 1
