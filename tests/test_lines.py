"""Files as people save them."""

import csv
import gzip

import pytest

from mmnmt import UserError
from mmnmt.text.lines import read_lines, read_pairs


@pytest.fixture
def saved(tmp_path):
    def save(content, name="text.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def test_only_a_line_feed_ends_a_line(saved):
    path = saved("\ufeffa\u2028b\nc\rd\0x\ne\x0cf\x85g\r\n")
    assert list(read_lines(path)) == ["a\u2028b", "c\rd\0x", "e\x0cf\x85g"]


@pytest.mark.parametrize(("encoding", "line"), [("shift_jis", 2), ("utf-16", 1)])
def test_another_encoding_is_named_or_read(saved, encoding, line):
    path = saved("ok\n頭が痛い\n".encode(encoding))
    with pytest.raises(UserError, match=rf"text\.txt, line {line}: .*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, encoding)) == ["ok", "頭が痛い"]


def test_unequal_files_are_refused_before_any_pair_is_given(saved):
    with pytest.raises(UserError, match=r"a\.ja has 3 lines but .*a\.en has 4"):
        read_pairs([saved("1\n2\n3\n", "a.ja"), saved("1\n2\n3\n4", "a.en")])


@pytest.mark.parametrize(("row", "columns"), [("a\tb\tc", 3), ("a", 1)])
def test_a_row_with_the_wrong_number_of_columns_is_named(saved, row, columns):
    with pytest.raises(UserError, match=f"line 2: expected 2 tab-separated columns, found {columns}"):
        list(read_pairs([saved(f"a\tb\n{row}\n")]))


def test_a_huge_line_is_refused_or_skipped_whole(saved):
    path = saved("a\n" + "x" * 1_000_000 + "\nb\n")
    with pytest.raises(UserError, match="line 2: over the limit of 10,000 characters"):
        list(read_lines(path))
    assert [line[:1] for line in read_lines(path, keep_long=True)] == ["a", "x", "b"]


def test_a_gzip_file_that_is_cut_short_is_refused(saved):
    with pytest.raises(UserError, match=r"cannot read .*a\.gz"):
        list(read_lines(saved(gzip.compress(b"line\n" * 1000)[:-10], "a.gz")))


def test_carriage_returns_alone_are_not_taken_for_one_line(tmp_path):
    (tmp_path / "old").write_bytes(b"one\rtwo\rthree\r")
    with pytest.raises(UserError, match="no line feed"):
        list(read_lines(tmp_path / "old"))


@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL, None])
def test_a_spreadsheets_quoting_is_undone_and_a_quotation_kept(tmp_path, quoting):
    pairs = [("「はい」", '"Yes"'), ("いいえ", 'He said "no".'), ("あ", "Oh")]
    with (tmp_path / "tsv").open("w", newline="") as stream:
        if quoting is None:
            stream.writelines("\t".join(pair) + "\n" for pair in pairs)
        else:
            csv.writer(stream, "excel-tab", quoting=quoting).writerows(pairs)
    assert list(read_pairs([tmp_path / "tsv"])) == pairs
