"""Compiled steps against the uncompiled ones. A build takes many seconds, so each test makes much of one."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from conftest import finish, start

from mmnmt import Translator, UserError
from mmnmt.decoding import Beam
from mmnmt.decoding.decoder import DECODERS
from mmnmt.runtime import packed
from mmnmt.runtime.compiled_method import CompiledMethod
from mmnmt.runtime.packed import fastest_precision

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="no C++ compiler")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def builds(cache, monkeypatch):
    """The networks' methods that this test has built. Search's own build is made once for all tests."""
    monkeypatch.setenv("MMNMT_CACHE", str(cache))
    earlier = set(cache.glob("compiled/*/*.so"))

    def names():
        assert len(list(cache.glob("compiled/choose*/*.so"))) <= 1
        libraries = set(cache.glob("compiled/*/*.so")) - earlier
        return sorted(name for path in libraries if (name := path.parent.name.split("-")[0]) != "choose")

    return names


def assert_same_lists(models, decoder, lines, **options):
    """In one batch, and a line at a time, where the sizes fall to 1."""
    for batch_size in 64, 1:
        translators = [
            Translator.load(models, decoder, compile=is_on, batch_size=batch_size, seed=0, **options)
            for is_on in (False, True)
        ]
        size = decoder.list_size(translators[0].system)
        for expected, found in zip(*(own.n_best(lines, size) for own in translators), strict=True):
            assert [entry.tokens for entry in found] == [entry.tokens for entry in expected]
            assert [e.total for e in found] == pytest.approx([e.total for e in expected], abs=1e-3)


@needs_compiler
def test_one_build_serves_every_lstm_decoder_batch_and_process(run, builds, monkeypatch):
    lines = [*run.dev_ja.read_text().splitlines()[:7], "熱"]
    for name, decoder in DECODERS.items():
        models = [run.l2r, run.r2l if name in ("bidirectional_rerank", "mbr") else run.l2rb]
        assert_same_lists(models, decoder(), lines, shortlist=name == "beam")
    assert builds() == ["advance"]
    monkeypatch.setenv("CXX", "no-such-compiler")
    later = finish(start("predict", "--models", run.l2r, "--compile"), "\n".join(lines))
    assert later.lines == Translator.load(run.l2r).translate(lines) and "compiling" not in later.err


@needs_compiler
def test_a_transformer_with_relative_positions_outgrows_its_first_cache(builds):
    lines = ["Two dogs play.", "a", "The man in a red shirt runs. " * 3]
    path = Path(__file__).parent / "formats/v2/imported.ckpt"
    assert_same_lists(path, Beam(beam_size=5, min_length=70, max_length=70), lines, split_sentences=False)
    assert builds() == ["advance"]


@needs_compiler
@pytest.mark.skipif(fastest_precision(torch.device("cpu")) != "int8", reason="not x86")
def test_an_int8_transformer_stays_close_on_two_threads(run, transformer, builds, monkeypatch):
    monkeypatch.setattr(packed, "_NARROW", 0)  # or this small network might stay in floating point
    sources, targets = (path.read_text().splitlines() for path in (run.dev_ja, run.dev_en))
    exact, fast = (
        Translator.load(transformer),
        Translator.load(transformer, fast=True, compile=True, batch_size=3),
    )
    torch.set_num_threads(2)
    try:
        assert fast.translate(sources) == exact.translate(sources)
        assert fast.score(sources, targets) == pytest.approx(exact.score(sources, targets), abs=0.15)
    finally:
        torch.set_num_threads(1)
    assert builds() == ["advance", "start"]


def test_a_missing_compiler_is_one_line(run, mmnmt, monkeypatch, tmp_path):
    monkeypatch.setenv("MMNMT_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    mmnmt("predict", "--models", run.l2r, "--compile", "--input", run.dev_ja).refused("C++ compiler", "CXX")
    assert not list(tmp_path.rglob("*.so"))


@dataclass
class Opaque:
    values: torch.Tensor


class Unsuited(torch.nn.Module):
    def counting(self, values, step):
        return values * step, step

    def hiding(self, values, step):
        return Opaque(values + 1)


@needs_compiler
@pytest.mark.parametrize("method", ["counting", "hiding"])
def test_what_would_be_built_in_as_a_constant_is_refused(method, builds):
    with pytest.raises(UserError, match="--compile"):
        CompiledMethod(Unsuited(), method, (torch.ones(2), 1), (torch.ones(3), 2))
    assert builds() == []
