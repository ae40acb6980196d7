"""Checks on the synthetic, model-written demo corpus."""

import re

import pytest

from mmnmt.demo.corpus import generate, write_corpus


@pytest.fixture(scope="module")
def splits():
    return generate()


@pytest.fixture(scope="module")
def pairs(splits):
    return [pair for split in splits.values() for pair in split]


def test_split_sizes(splits):
    assert {name: len(split) for name, split in splits.items()} == {"train": 4000, "dev": 200, "test": 200}


def test_the_seed_decides_the_corpus(splits):
    assert generate(seed=0) == splits
    assert generate(seed=1) != splits


def test_no_japanese_sentence_occurs_twice(pairs):
    assert len({ja for ja, _ in pairs}) == len(pairs)


def test_held_out_references_are_not_in_train(splits):
    trained_on = {en for _, en in splits["train"]}
    assert trained_on.isdisjoint(en for _, en in splits["dev"] + splits["test"])


def test_the_readme_example_is_trained_on(splits):
    assert ("頭が痛いです。", "I have a headache.") in splits["train"]


def test_no_pattern_notation_is_left(pairs):
    assert [pair for pair in pairs if re.search(r"[<>()/|]", "".join(pair))] == []


def test_both_sides_look_like_raw_text(pairs):
    for ja, en in pairs:
        assert re.fullmatch(r"\S+[。？]", ja)
        assert re.fullmatch(r"[A-Z][ -~]+[.?]", en)
        assert not re.search(r"  | [,.?]|[.?] [a-z]", en)


def test_written_files_are_aligned_and_labelled(splits, tmp_path):
    folder = tmp_path / "corpus"
    write_corpus(folder)
    for name, split in splits.items():
        ja = (folder / f"{name}.ja").read_text(encoding="utf-8").splitlines()
        en = (folder / f"{name}.en").read_text(encoding="utf-8").splitlines()
        assert list(zip(ja, en, strict=True)) == split
    notice = (folder / "README.txt").read_text(encoding="utf-8")
    assert "synthetic" in notice
    assert "model-written" in notice
