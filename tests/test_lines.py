"""Files as people save them."""

import bz2
import gzip
import lzma

import pytest
from conftest import piped
from xopen import xopen

from mmnmt import UserError
from mmnmt.text.lines import read_lines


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


def test_a_huge_line_is_refused_or_skipped_whole(saved):
    path = saved("a\n" + "x" * 1_000_000 + "\nb\n")
    with pytest.raises(UserError, match="line 2: over the limit of 10,000 characters"):
        list(read_lines(path))
    assert [line[:1] for line in read_lines(path, keep_long=True)] == ["a", "x", "b"]


@pytest.mark.parametrize(
    "content", ["a\rb\rc\r", "a\rb\rc\n", "a\rb\rc\r\n", "a\rb", "abc\r" * 9000 + "\n"], ids=range(5)
)
@pytest.mark.parametrize("keep_long", [False, True])
def test_carriage_returns_alone_are_not_taken_for_one_line(saved, content, keep_long):
    with pytest.raises(UserError, match=r"line 1 has carriage returns.*LF"):
        list(read_lines(saved(content), keep_long=keep_long))


def test_stray_carriage_returns_do_not_end_a_line(saved):
    assert list(read_lines(saved("a\rb\nc\r\r\n"))) == ["a\rb", "c"]
    path = saved("a\nb\rc\rd\n")
    assert list(read_lines(path, keep_long=True)) == ["a", "b\rc\rd"]
    with pytest.raises(UserError, match="line 2 has carriage returns"):
        list(read_lines(path))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_an_archive_is_read_by_name_or_content_and_from_a_pipe(saved, suffix, module):
    content = module.compress("頭\r\n".encode("shift_jis")) + module.compress(b"b\n")
    for path in saved(content, f"a.{suffix}"), saved(content), piped(content):
        assert list(read_lines(path, "shift_jis")) == ["頭", "b"]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_cut_or_damaged_archive_is_refused_as_such(tmp_path, suffix):
    path, lines = tmp_path / f"a.{suffix}", [f"{number**3} 番" for number in range(3000)]
    with xopen(path, "w", threads=0) as stream:
        stream.writelines(line + "\n" for line in lines)
    assert list(read_lines(path)) == lines
    whole = path.read_bytes()
    broken = [whole[:size] for size in (0, 1, 5, len(whole) // 2, len(whole) - 4, len(whole) - 1)]
    for content in [*broken, b"plain text\n"]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=rf"cannot read .*a\.{suffix}: it is damaged or cut short"):
            list(read_lines(path))
    if suffix != "zst":  # its checksum is optional
        for at in range(20, len(whole) - 20, 499):
            path.write_bytes(whole[:at] + bytes(8) + whole[at + 8 :])
            with pytest.raises(UserError, match=rf"a\.{suffix}.* is damaged"):
                list(read_lines(path))
