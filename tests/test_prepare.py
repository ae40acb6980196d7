import gzip
import json

import numpy as np
import pytest
from conftest import write_lines

from mmnmt import UserError
from mmnmt.data.batches import BatchSize, shuffled_batches, sorted_batches
from mmnmt.data.corpus import Corpus
from mmnmt.data.prepare import prepare


def stored_text(corpus, side):
    sentences, pipeline = corpus.train[side], (corpus.text.source, corpus.text.target)[side]
    return [pipeline.decode(ids) for ids in sentences.padded(np.arange(len(sentences))).tolist()]


def test_bad_pairs_are_dropped_whole_and_counted(tmp_path):
    rows = [
        "a b\tA B",
        "\tonly target",
        "only source\t\u3000",
        "",
        "x " * 60 + "\tlong",
        "c\t" + "y" * 20_000,
        "d\tD",
    ]
    train = write_lines(tmp_path / "train.tsv", rows)
    dev = write_lines(tmp_path / "dev.tsv", ["a b\tA B", "d\tother", "new\tNEW", "\t"])
    summary = prepare("de", "en", [train], [dev], tmp_path / "corpus", pretokenized=True)
    assert (summary.pairs_kept, summary.pairs_dropped) == (2, {"blank side": 3, "too long": 2})
    assert (summary.dev_pairs, summary.dev_sources_in_training, summary.dev_pairs_in_training) == (3, 2, 1)
    corpus = Corpus(tmp_path / "corpus")
    assert (stored_text(corpus, 0), stored_text(corpus, 1)) == (["a b", "d"], ["A B", "D"])


def test_a_gzipped_windows_tsv_gives_the_same_corpus_as_two_files(run, tmp_path):
    pairs = zip(run.train_ja.read_text().splitlines(), run.train_en.read_text().splitlines(), strict=True)
    tsv = tmp_path / "train.tsv.gz"
    tsv.write_bytes(gzip.compress("".join(f"{ja}\t{en}\r\n" for ja, en in pairs).encode("utf-8-sig")))
    prepare("ja", "en", [tsv], [run.dev_ja, run.dev_en], tmp_path / "corpus")
    assert Corpus(tmp_path / "corpus").checksum == Corpus(run.corpus).checksum
    assert stored_text(Corpus(run.corpus), 1) == run.train_en.read_text().splitlines()


@pytest.mark.parametrize(("normalize", "expected"), [(None, "元気？ＯＫ！"), (True, "元気?OK!")])
def test_a_japanese_target_keeps_its_characters_by_default(tmp_path, normalize, expected):
    pairs = write_lines(tmp_path / "pairs.tsv", ["Ｆine?\t元気？ＯＫ！"])
    prepare("en", "ja-JP", [pairs], [pairs], tmp_path / "corpus", normalize_target=normalize)
    corpus = Corpus(tmp_path / "corpus")
    assert (stored_text(corpus, 0), stored_text(corpus, 1)) == (["Fine?"], [expected])


def test_nothing_is_overwritten_unasked(run, tmp_path, mmnmt):
    notes = write_lines(tmp_path / "notes.txt", ["mine"])
    mmnmt(*run.prepare(tmp_path, "--overwrite")).refused("no prepared corpus")
    assert "training pairs kept                    300" in mmnmt(*run.prepare(tmp_path / "corpus")).lines
    mmnmt(*run.prepare(tmp_path / "corpus")).refused("--overwrite")
    notes = notes.rename(tmp_path / "corpus" / "notes.txt")
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--overwrite")).status == 0
    assert notes.read_text() == "mine\n"
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_a_damaged_or_newer_corpus_is_refused(run, tmp_path, mmnmt):
    mmnmt(*run.prepare(tmp_path))
    (tmp_path / "train.target.ids").write_bytes(b"\0" * 8)
    with pytest.raises(UserError, match="damaged"):
        Corpus(tmp_path)
    (tmp_path / "corpus.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="format version 2"):
        Corpus(tmp_path)


def test_an_epoch_holds_each_pair_once_in_an_order_of_its_own():
    source, target = np.random.default_rng(0).integers(1, 9, (2, 1000))
    first, again, second = (
        shuffled_batches(source, target, BatchSize(64), (5, epoch)) for epoch in (0, 0, 1)
    )
    assert sorted(np.concatenate(first)) == list(range(1000))
    assert np.concatenate(first).tolist() == np.concatenate(again).tolist() != np.concatenate(second).tolist()
    assert max(np.ptp(source[rows]) for rows in first) <= 1


def test_long_sentences_get_smaller_batches():
    assert list(sorted_batches([300, 5, 6, 7, 8, 9], 4)) == [[1, 2, 3, 4], [5], [0]]
