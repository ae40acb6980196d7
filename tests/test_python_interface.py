"""`Translator` as programs call it."""

import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
import torch
from toys import table_model

from mmnmt import Translator, UserError
from mmnmt.decoding import Source


@pytest.fixture(scope="module")
def pairs(run):
    return [path.read_text().splitlines() for path in (run.dev_ja, run.dev_en)]


def test_any_iterable_is_paired_by_position(run, pairs):
    translator, frame = Translator.load(run.l2r), pandas.DataFrame({"ja": pairs[0], "en": pairs[1]})[::-1]
    expected = translator.score(pairs[0][::-1], pairs[1][::-1])
    assert (
        translator.score(frame.ja, frame.en) == translator.score(iter(frame.ja), frame.en.values) == expected
    )
    assert translator.tune(frame.ja, iter(frame.en)) == translator.tune(*pairs)


@pytest.mark.parametrize(
    "lines", ["Hi", b"Hi", None, 3, ["a", None], ["a", float("nan")], pandas.DataFrame({"a": [], "b": []})]
)
def test_what_is_not_lines_of_text_is_refused(run, lines):
    translator = Translator.load(run.l2r)
    for call in translator.translate, lambda given: translator.score(["a", "b"], given):
        with pytest.raises(UserError, match=r"list of lines|line 2: expected a string"):
            call(lines)
    with pytest.raises(UserError):
        translator.tune(lines, ["a", "b"])


def test_sources_with_one_line_number_get_their_own_results(run, pairs):
    translator, sources = Translator.load([run.l2r, run.r2l]), [Source(text, 0) for text in pairs[0]]
    assert [entries[0].text for entries in translator.decode(sources, 1)] == translator.translate(pairs[0])


def test_a_line_past_the_limit_is_refused_before_any_work():
    translator = Translator.load([table_model("a", lambda _: pytest.fail("decoded"))])
    lines = ["x"] * 4000 + ["𠮷" * 750]
    for call in translator.translate, lambda lines: translator.score(["x"] * 4001, lines):
        with pytest.raises(UserError, match=r"line 4001.*2,000"):
            call(lines)


def test_threads_change_no_process_wide_setting(run, pairs):
    def settings():
        with ThreadPoolExecutor(1) as fresh:
            threads = fresh.submit(torch.get_num_threads).result()
        return list(warnings.filters), threads, logging.getLogger("mmnmt.lines").disabled

    def work(_):
        together.wait()
        return translator.translate(pairs[0]), Translator.load(run.l2rb).tune(*pairs)

    torch.set_num_threads(2)
    try:
        before, together = settings(), threading.Barrier(6)
        translator = Translator.load([run.l2r, run.r2l], batch_size=4)
        with ThreadPoolExecutor(6) as pool:
            first, *others = pool.map(work, range(6))
        assert settings() == before and others == [first] * 5
    finally:
        torch.set_num_threads(1)
