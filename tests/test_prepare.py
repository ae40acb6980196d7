import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_lines

from mmnmt import UserError
from mmnmt.cli.prepare import load_pipeline
from mmnmt.data.batches import BatchSize, shuffled_batches, sorted_batches
from mmnmt.data.corpus import FILES, Corpus, read_summary
from mmnmt.data.prepare import DEFAULT_MAX_LENGTH, prepare

V1 = Path(__file__).parent / "formats/v1/corpus"


def stored_text(corpus, side):
    sentences, pipeline = corpus.train[side], (corpus.text.source, corpus.text.target)[side]
    return [pipeline.decode(ids) for ids in sentences.padded(np.arange(len(sentences))).tolist()]


def test_bad_pairs_are_dropped_whole_and_counted(tmp_path):
    rows = [
        "a b\tA B",
        "\tonly target",
        "only source\t\u3000",
        "",
        "x " * (DEFAULT_MAX_LENGTH + 1) + "\tlong",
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
    (tmp_path / "corpus.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        Corpus(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_named_corpus_is_trained_on(mmnmt, run, tmp_path):
    one = write_lines(tmp_path / "a.tsv", ["id\ten\tja", '1\t"Yes,\nsir"\tはい'])
    two = write_lines(tmp_path / "b.tsv", ["ja\ten", "いいえ\tNo"])
    corpora = ["--train", one, two, "--train", run.dev_ja, run.dev_en, "--dev", one, "--dev", two]
    assert mmnmt(*run.prepare(tmp_path / "corpus", *corpora)).status == 0
    corpus = Corpus(tmp_path / "corpus")
    assert stored_text(corpus, 1) == ["Yes, sir", "No", *run.dev_en.read_text().splitlines()]
    assert corpus.dev_text == [("はい", "Yes, sir"), ("いいえ", "No")]
    assert mmnmt(*run.prepare(tmp_path / "named", *corpora, "--columns", "ja", "en")).status == 0
    assert Corpus(tmp_path / "named").checksum == corpus.checksum


def test_a_news_sentence_is_kept_by_default_even_with_a_tiny_vocabulary(tmp_path):
    sentence = (
        "The council said on Tuesday that the bridge, closed since March, would reopen to buses in 2031."
    )
    pairs = write_lines(tmp_path / "pairs.tsv", [f"{sentence}\t{sentence} {sentence}"])
    assert prepare("de", "en", [pairs], [pairs], tmp_path / "corpus", vocab_size=40).pairs_kept == 1
    assert Corpus(tmp_path / "corpus").train[1].lengths[0] > 100


def test_held_out_pairs_are_sought_among_all_the_given_pairs(tmp_path):
    train = write_lines(tmp_path / "train.tsv", ["a\tA", "b b b\tB", "c\t", "d\tD"])
    dev = write_lines(tmp_path / "dev.tsv", ["b b b\tB", "e\tE", "Ａ\tA", "a\tA", "c\tC"])
    summary = prepare("de", "en", [train], [dev], tmp_path / "corpus", max_length=2, pretokenized=True)
    assert summary == read_summary(tmp_path / "corpus") and read_summary(V1).pairs_kept == 4
    assert summary.pairs_dropped == {"blank side": 1, "too long": 1}
    assert (summary.dev_sources_in_training, summary.dev_pairs_in_training) == (4, 3)


@pytest.mark.parametrize("content", ['{"documents": []}', "[1]", "notes", '{"format_version": 1}'])
def test_a_users_own_corpus_json_is_never_replaced(run, mmnmt, tmp_path, content):
    write_lines(tmp_path / "corpus.json", [content])
    mmnmt(*run.prepare(tmp_path, "--overwrite")).refused("no prepared corpus")
    assert contents(tmp_path) == {"corpus.json": f"{content}\n".encode()}


@pytest.mark.parametrize("option", ["--train", "--dev"])
def test_prepare_never_replaces_its_input(run, mmnmt, tmp_path, option):
    corpus = shutil.copytree(V1, tmp_path / "corpus")
    (tmp_path / "link").symlink_to(corpus)
    files = [tmp_path / "link/dev.source.txt", tmp_path / "link/dev.target.txt"]
    mmnmt(*run.prepare(corpus, "--overwrite", option, *files)).refused("also an input")
    assert contents(corpus) == contents(V1)


def test_a_failed_overwrite_leaves_the_old_corpus(run, mmnmt, tmp_path):
    corpus = shutil.copytree(V1, tmp_path / "corpus")
    mmnmt(*run.prepare(corpus, "--overwrite", "--max_length", 1)).refused("no training pair")
    assert contents(corpus) == contents(V1) and list(tmp_path.iterdir()) == [corpus]


@pytest.mark.parametrize("failing", ["dev.source.lengths", "shortlist.npz", "corpus.json"])
def test_a_half_replaced_corpus_is_refused_and_can_be_prepared_again(
    run, mmnmt, tmp_path, monkeypatch, failing
):
    corpus, replace = shutil.copytree(V1, tmp_path / "corpus"), Path.replace

    def flaky(origin, destination):
        if destination == corpus / failing:
            raise OSError(5, "Input/output error")
        return replace(origin, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", flaky)
        mmnmt(*run.prepare(corpus, "--overwrite")).refused("Input/output error")
    with pytest.raises(UserError, match=r"damaged.*prepare it again"):
        Corpus(corpus)
    assert mmnmt(*run.prepare(corpus, "--overwrite")).status == 0
    assert Corpus(corpus).checksum == Corpus(run.corpus).checksum


@pytest.mark.parametrize("name", FILES)
def test_damage_to_any_file_is_refused(tmp_path, name):
    corpus = shutil.copytree(V1, tmp_path / "corpus")
    write_lines(corpus / "notes.txt", ["mine"])
    assert Corpus(corpus).checksum == json.loads((V1 / "corpus.json").read_bytes())["checksum"]
    whole = (corpus / name).read_bytes()
    middle = len(whole) // 2
    for content in (
        bytes(len(whole)),
        b"",
        whole[:middle] + bytes([whole[middle] ^ 0x40]) + whole[middle + 1 :],
    ):
        (corpus / name).write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            Corpus(corpus)
    if name.endswith(".ids"):
        assert load_pipeline(corpus).to_plain() == Corpus(V1).text.to_plain()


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
