"""Corpora as people save and name them."""

import csv
import gzip
import io
import os
from functools import partial
from pathlib import Path
from threading import Thread

import pytest
from conftest import piped, write_lines
from hypothesis import given
from hypothesis import strategies as st

from mmnmt import UserError
from mmnmt.text.pairs import read_corpora, read_pairs
from mmnmt.text.tsv import read_rows

PAIR = ("はい", "Yes")
read_de_en = partial(read_corpora, languages=("de", "en"))


@pytest.fixture
def table(tmp_path):
    def read(*rows, languages=("ja", "en"), columns=None):
        path = write_lines(tmp_path / "a.tsv", rows)
        return list(read_corpora([path], languages=languages, columns=columns))

    return read


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.tsv", "b.tsv", "a.txt", "b.txt":
        write_lines(tmp_path / name, [f"{name[0]}\t{name[0].upper()}"])
    (tmp_path / "b.TSV.gz").write_bytes(gzip.compress(b"b\tB\n"))
    for name, lines in {"c.ja": "c", "c.en": "C", "d.ja": "d", "d.en": "D", "e.txt": ["e\tE"] * 2}.items():
        write_lines(tmp_path / name, lines)
    return tmp_path


@pytest.mark.parametrize(
    ("corpora", "sources"),
    [
        (["a.tsv", "b.tsv"], "ab"),
        (["a.txt", "b.TSV.gz"], "ab"),
        (["a.txt", "e.txt"], "aee"),
        (["c.ja", "c.en", "a.txt", "d.ja", "d.en"], "cad"),
        (["c.ja", "c.en", "d.ja", "d.en"], "cd"),
        ([["a.txt"], "b.txt", ["c.ja", "c.en"]], "abc"),
    ],
)
def test_every_corpus_counts(files, corpora, sources):
    assert list(read_de_en(corpora)) == [(source, source.upper()) for source in sources]


@pytest.mark.parametrize(
    ("corpora", "message"),
    [
        (["a.txt", "b.txt"], "could be two TSV corpora"),
        (["a.tsv", "c.en"], "c.en has no file to pair with"),
        (["c.ja", "a.txt", "c.en"], "c.ja has no file to pair with"),
        (["c.ja", "c.en", "d.ja"], "d.ja has no file to pair with"),
        ([["c.ja"], ["d.ja"]], "c.ja, line 1: expected 2 tab-separated columns, found 1"),
        ([], "no corpus"),
    ],
)
def test_files_that_do_not_make_corpora_are_refused(files, corpora, message):
    with pytest.raises(UserError, match=message):
        list(read_de_en(corpora))


@pytest.mark.parametrize("names", [("a.tsv", "b.tsv"), ("c.ja", "b.TSV.gz"), ("a.txt", "b.txt")])
def test_tables_are_not_taken_for_sides(files, names):
    with pytest.raises(UserError, match="is a TSV file"):
        read_pairs([files / name for name in names], ["utf-8"] * 2, ["de", "en"])


def test_pipes_are_read_like_files():
    corpora = [piped('a\t"A, A"\n' * 200), piped("b\tB\n"), piped("c\n" * 200), piped("C\n" * 200)]
    assert list(read_de_en(corpora)) == [("a", "A, A")] * 200 + [("b", "B")] + [("c", "C")] * 200
    with pytest.raises(UserError, match=r"has 2 lines but .* has 1"):
        list(read_de_en([piped("a\nb\n"), piped("A\n")]))


def test_one_program_may_feed_both_sides():
    (sources, to_sources), (targets, to_targets) = os.pipe(), os.pipe()
    pairs = [(f"{number} " * 40, f"{-number} " * 40) for number in range(2000)]  # more than a pipe holds

    def feed():
        for source, target in pairs:
            os.write(to_sources, f"{source}\n".encode())
            os.write(to_targets, f"{target}\n".encode())
        os.close(to_sources)
        os.close(to_targets)

    Thread(target=feed, daemon=True).start()
    assert list(read_de_en([Path(f"/dev/fd/{sources}"), Path(f"/dev/fd/{targets}")])) == pairs


def test_unequal_files_are_refused_before_any_pair_is_given(files):
    with pytest.raises(UserError, match=r"c\.ja has 1 lines but .*long has 2"):
        read_de_en(["a.tsv", "c.ja", write_lines(files / "long", ["1\t1", "2"])])


def test_blank_lines_at_the_end_of_one_side_do_not_count():
    assert list(read_de_en([piped("a\nb\n"), piped("A\nB\n\n \n")])) == [("a", "A"), ("b", "B")]
    with pytest.raises(UserError, match=r"has 2 lines but .* has 3"):
        list(read_de_en([piped("b\n\n"), piped("A\nB\n\n")]))


def exported(rows, style):
    if style == "excel":  # which quotes for a comma too
        cells = [[exported([[cell]], "," if "," in cell else "\t")[:-1] for cell in row] for row in rows]
        return "".join("\t".join(row) + "\n" for row in cells)
    stream = io.StringIO()
    quoting = csv.QUOTE_ALL if style == "all" else csv.QUOTE_MINIMAL
    csv.writer(stream, delimiter=style.replace("all", "\t"), quoting=quoting, lineterminator="\n").writerows(
        rows
    )
    return stream.getvalue()


CELLS = st.text('ab ,"\t\n', max_size=6).map(lambda text: f"{text}x{text[::-1]}")


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=4), st.sampled_from(["all", "\t", "excel"]))
def test_what_a_spreadsheet_wrote_is_read_back(rows, style):
    rows = [*rows, ["a", 'say "b"'], ["c", "d"]]
    found = [cells for _, cells in read_rows(exported(rows, style).splitlines, "a.tsv")]
    assert found == [[cell.replace("\t", " ").replace("\n", " ") for cell in row] for row in rows]


def test_commas_alone_show_a_spreadsheet_however_late(table):
    row, pair = 'I think so.\t"Ich glaube, ja."', ("I think so.", "Ich glaube, ja.")
    assert table(row) == [pair]
    assert table(*["a\tb"] * 500, row)[-1] == pair
    assert table(*[row] * 50, 'By hand\t5" nails')[-2:] == [pair, ("By hand", '5" nails')]


@pytest.mark.parametrize(
    "rows",
    [
        ['「はい、そうです」\t"Yes, it is."'],
        ['a\t"Yes, sir."', 'b\t"No."'],
        ['"Ja, Herr."\t"Yes, sir."', *["a\tb"] * 500, "Na gut\tWell, all right"],
        ['a\t"Yes, sir."', 'b\t"No," he said.'],
        ['a\t"It begins here.', 'b\tIt ends here."', "c\td"],
        ['"It begins\tand ends"', 'a\t"It never ends', "c\td"],
        [*['"Ja"\t"Yes"'] * 150, *["a\tb"] * 150],
    ],
)
def test_dialogue_keeps_its_quotation_marks(table, rows):
    assert table(*rows) == [tuple(row.split("\t")) for row in rows]


def test_an_unclosed_quotation_takes_no_row_of_a_spreadsheet_with_it(table):
    row, pair = 'a\t"Yes, sir."', ("a", "Yes, sir.")
    found = table(*[row] * 30, 'b\t"By hand', "c\td", row, row)
    assert found == [*[pair] * 30, ("b", '"By hand'), ("c", "d"), pair, pair]


def test_mixed_quoting_is_refused(table):
    with pytest.raises(UserError, match="ambiguous"):
        table('a\t"Say ""b"""', 'c\t"Yes, sir"', 'c\t"No, sir"', 'd\t"Yes"')


@pytest.mark.parametrize(
    "header",
    ["ja\ten", "Japanese\tEnglish (US)", "source\ttarget", "SRC\tTGT", "jpn_Jpan\teng_Latn", "ja-JP \ten_US",
     "日本語\t英語", "Source text\tTranslation", "text_ja\ttext_en", "jp\ten\t"],
)  # fmt: skip
def test_a_header_is_no_pair_and_gives_the_order(table, header):
    assert table(header, "はい\tYes\t\t", header, "はい\tYes") == [PAIR] * 2
    assert table("\t".join(header.split("\t")[1::-1]), "Yes\tはい") == [PAIR]


def test_a_header_of_two_varieties_is_taken_in_order(table):
    assert table("en-US\ten-GB", "color\tcolour", languages=("en-US", "en-GB")) == [("color", "colour")]


@pytest.mark.parametrize(
    "row", ["日本語\tJapanese", "ja\tyes", "No.\tNe.", "Hi\tHi", "cat\tkat", "is it\tes"]
)
def test_a_short_pair_is_no_header(table, row):
    assert table(row) == [tuple(row.split("\t"))]


def test_columns_are_found_by_header_number_or_name(table):
    assert table("source\ten\tja", "web\tYes\tはい") == [PAIR]
    assert table("7\tYes\tはい\tnote", columns=[3, 2]) == [PAIR]
    assert table("n\ten\tja", "7\tYes\tはい", columns=["3", "2"]) == [PAIR]
    assert table("ID\tA\tB", "7\tはい\tYes", columns=[2, 3]) == [PAIR]
    assert table("Answer\tQuestion", "Yes\tはい", columns=["question", "answer"]) == [PAIR]
    assert table("jpn\teng\tはい\tYes", columns=[3, 4]) == [PAIR]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (["a\tb", "a\tb\tc"], None, "line 2: expected 2 tab-separated columns, found 3.*--columns"),
        (['a\t"b\nc"', "a"], None, "line 3: expected 2 tab-separated columns, found 1"),
        (["1\ta\tb"], None, "line 1.*--columns"),
        (["ja\ten\ten", "a\tb\tc"], None, "--columns"),
        (["jpn\teng\ta\tb", "jpn\teng\tc\td"], None, "--columns"),
        (["German\tEnglish", "a\tb"], None, "the languages are ja and en"),
        (["en\tja", "a\tb"], [1, 2], "swap"),
        (["1\ta\tb"], [2, 4], "no two columns 2 and 4"),
        (["a\tb"], [3, 2], "no two columns"),
        (["a\tb"], [2, 4], "no two columns 2 and 4.*every TSV file"),
        (["a\tb"], ["ja", "en"], "no two columns ja and en"),
        (["ja\ten"], [1, "ja"], "no two columns 1 and ja"),
        (["id\tja\ten"], ["ja", "eng"], "no two columns ja and eng"),
        (["a\tb"], [0, 1], "numbers from 1"),
    ],
)
def test_unclear_columns_are_refused(table, rows, columns, message):
    with pytest.raises(UserError, match=message):
        table(*rows, columns=columns)
