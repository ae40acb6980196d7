"""int8, bfloat16, pruning and the shortlist, and the GPU where there is one."""

import threading

import numpy as np
import pytest
import torch
from conftest import tiny_fit, write_lines
from torch import nn
from toys import pipeline, random_members

from mmnmt import Translator
from mmnmt.checkpoint import load_model, read_checkpoint, write_checkpoint
from mmnmt.data.shortlist import Shortlist
from mmnmt.decoding import Beam
from mmnmt.networks import Transformer
from mmnmt.runtime import packed
from mmnmt.runtime.execution import Execution
from mmnmt.runtime.packed import Int8Linear, has_int8
from mmnmt.runtime.private_operators import works
from mmnmt.search.beam import BeamSearch
from mmnmt.text.subwords import BOS, EOS

needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="int8 needs an x86 processor")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def n_best(run, models, **options):
    models = [load_model(path) for path in models]
    for model in models:  # the whole of this small vocabulary would fit into a shortlist
        model.shortlist = Shortlist(model.shortlist.common[:100], model.shortlist.translations)
    translator = Translator.load(models, **{"word_penalty": 0.5, "device": "cpu", "seed": 1} | options)
    return translator.n_best(run.dev_ja.read_text().splitlines(), 3)


def assert_close(found, exact, tolerance):
    assert [entries[0].text for entries in found] == [entries[0].text for entries in exact]
    assert [entries[0].total for entries in found] == pytest.approx(
        [e[0].total for e in exact], abs=tolerance
    )


@needs_int8
@pytest.mark.parametrize("vnni", [False, True])
@pytest.mark.parametrize("bound", [None, 1.0])
def test_int8_is_near_float32_and_a_row_does_not_depend_on_its_batch(bound, vnni, monkeypatch):
    if vnni and not packed._has_vnni():
        pytest.skip("needs VNNI")
    monkeypatch.setattr(packed, "_has_vnni", lambda: vnni)
    torch.manual_seed(0)
    exact, rows = nn.Linear(64, 200).requires_grad_(False), torch.rand(13, 64) * 2 - 1
    rows[0], rows[1], rows[2] = 1, -1, 0  # the extremes, which could overflow
    if bound is None:
        rows[3] *= 1000
    layer = Int8Linear.quantize(exact.weight, exact.bias, bound)
    layer.pack(keep_rows=True)
    assert ((layer(rows) - exact(rows)).abs() / rows.abs().amax(1, keepdim=True).clamp(min=1)).max() < 0.03
    torch.testing.assert_close(layer(rows[4:5]), layer(rows)[4:5])
    whole, part = (
        layer(rows[4:]),
        layer.shortlisted(torch.tensor([0, 198, 199]), torch.zeros(1, 0)).linear(rows[4:]),
    )
    torch.testing.assert_close(part[:, 1:], whole[:, 198:], atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(part[:, 0], whole[:, :198].mean(1) + np.log(198), atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"precision": "int8"}, marks=needs_int8),
        {"precision": "bfloat16"},
        {"prune": 2},
        {"shortlist": True},
        {"fast": True},
    ],
)
def test_each_shortcut_stays_near_the_exact_result(run, transformer, options):
    for models in [run.l2r], [run.l2r, run.l2rb], [run.l2r, run.r2l, transformer]:
        found, exact = n_best(run, models, **options), n_best(run, models)
        assert_close(found, exact, 0.2)
        assert found != exact


@needs_int8
@pytest.mark.parametrize("settings", [{"norm": "rms"}, {"norm_first": False}])
def test_int8_survives_a_huge_channel_that_adds_the_same_to_every_logit(settings):
    torch.manual_seed(0)
    network = (
        Transformer(64, 64, 2, 1, 1, tie_output=False, **settings)
        .build(20, 4000)
        .eval()
        .requires_grad_(False)
    )
    last_norm = (
        network.target_layers[0].feed_forward.norm if "norm_first" in settings else network.target_norm
    )
    last_norm.weight[0], network.output.weight[:, 0] = 1000, 1 + 1e-5 * torch.randn(4000)
    ids = torch.arange(3, 19)[None]

    def log_probabilities(own):
        return own.logits(own.advance(ids, own.start(ids, ids > 0))[0][0]).log_softmax(1)

    expected = log_probabilities(network)
    found = log_probabilities(Execution(torch.device("cpu"), precision="int8").prepare([network]))
    assert (found - expected).abs().max() < 0.05


def test_a_shortlist_bans_what_it_leaves_out_but_not_from_forced_scores(run):
    translator, source = Translator.load(run.l2r, shortlist=True), "私は熱があります。"
    (model,) = translator.system.models
    fever = model.text.target.pieces.index(" fever")
    allowed = np.setdiff1d(np.arange(len(model.text.target)), [fever])[
        np.r_[:3, -125:0]
    ]  # 128, so none is added
    model.shortlist = Shortlist(allowed, np.zeros_like(model.shortlist.translations))
    assert (
        translator.translate([source])[0].startswith("I have")
        and fever not in translator.n_best([source], 1)[0][0].tokens
    )
    assert translator.score([source], ["I have a fever."])[0] > -1


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_a_shortlist_of_a_tenth_of_the_vocabulary_equals_enumeration_over_it(kind):
    text = pipeline([f"w{index}" for index in range(1100)])
    (model,) = random_members(kind, text, 1)
    listed = np.r_[:3, 300:1300:8]
    model.shortlist = Shortlist(listed, np.zeros_like(model.shortlist.translations))

    def step(*prefix):  # the listed logits, and one more for all the rest
        source = torch.tensor(text.source.encode(["x"]))
        hidden, _ = model.plain.advance(torch.tensor([[BOS, *prefix]]), model.plain.start(source, source > 0))
        logits = model.plain.logits(hidden[0, -1])
        rest = logits[np.setdiff1d(np.arange(len(logits)), listed[1:])]
        return torch.cat([(rest.mean() + np.log(len(rest)))[None], logits[listed[1:]]]).log_softmax(0)

    expected = {(int(own),): float(step()[at] + step(own)[EOS]) for at, own in enumerate(listed) if own > EOS}
    translator = Translator.load([model], Beam(beam_size=200, max_length=1), word_penalty=0, shortlist=True)
    found = {entry.tokens: entry.total for entry in translator.n_best(["x"], 200)[0]}
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "options", [{"shortlist": True}, {"shortlist": True, "stack": True}, {"fast": True, "shortlist": True}]
)
@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_a_shortlisted_line_does_not_depend_on_its_neighbours(kind, options):
    text, draws = pipeline([f"w{index}" for index in range(1100)]), np.random.default_rng(0)
    models, lines = random_members(kind, text, 2), ["w1 w2", "w3", "w4 w5 w6", "w7 w1"]
    for model in models:
        model.shortlist = Shortlist(np.arange(280), draws.integers(300, 1300, (len(text.source), 24)))
    translator = Translator.load(models, Beam(beam_size=4, max_length=3), word_penalty=0, **options)
    together = translator.n_best(lines, 4)
    assert_close(together, [translator.n_best([line], 4)[0] for line in lines], 1e-3)
    for line, entries in zip(lines, together, strict=True):
        own = np.concatenate(
            [m.shortlist.translations[text.source.encode([line])[0]].ravel() for m in models]
        )
        assert {token for entry in entries for token in entry.tokens} <= {*range(280), *own}
    assert max(token for entries in together for entry in entries for token in entry.tokens) >= 300
    scores = [translator.score([line], [target])[0] for line, target in zip(lines, lines[::-1], strict=True)]
    assert translator.score(lines, lines[::-1]) == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("decoder", ["bidirectional_rerank", "mbr"])
def test_several_cores_decode_as_one_does(run, transformer, decoder, monkeypatch):
    models, workers, search = [run.l2r, run.r2l, transformer], set(), BeamSearch.run
    alone = n_best(run, models, decoder=decoder, batch_size=4)
    monkeypatch.setattr(
        BeamSearch, "run", lambda *given: workers.add(threading.get_ident()) or search(*given)
    )
    torch.set_num_threads(3)
    try:
        assert_close(n_best(run, models, decoder=decoder, batch_size=4), alone, 1e-4)
    finally:
        torch.set_num_threads(1)
    assert len(workers - {threading.get_ident()}) > 1


def test_sampling_is_never_pruned_or_shortlisted(run):
    options = {"decoder": "stochastic_beam", "precision": "float32"}
    assert n_best(run, [run.l2r], fast=True, prune=0.1, **options) == n_best(run, [run.l2r], **options)


def test_finetuning_and_resuming_keep_the_shortlist_of_the_first_corpus(run, mmnmt, tmp_path):
    few = write_lines(tmp_path / "few.tsv", ["私は熱があります。\tI have a fever."] * 4)
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--train", few, "--text_from", run.l2r)).status == 0
    first = read_checkpoint(run.l2r, mapped=False)
    first["mmnmt"]["shortlist"]["translations"][:, 0] = 7
    write_checkpoint(first, tmp_path / "first.ckpt")
    fit = tiny_fit(
        tmp_path / "corpus", tmp_path / "run", "--length_ratio.target", "null", "--ckpt_path", "last"
    )
    for epochs in 1, 2:
        assert (
            mmnmt(*fit, "--finetune_from", tmp_path / "first.ckpt", "--trainer.max_epochs", epochs).status
            == 0
        )
        translations = load_model(tmp_path / "run/last.ckpt").shortlist.translations
        assert translations.shape[1] == 48 and (translations == 7).any(axis=1).all()


def test_the_shortlist_finds_each_subwords_translation():
    draws = np.random.default_rng(0)
    source = draws.integers(3, 4000, 80_000)
    target = draws.permuted((4002 - source).reshape(-1, 8), axis=1).ravel()
    shortlist = Shortlist.learn((source, target), (np.full(10_000, 8),) * 2, (4000, 4000))
    for subword in range(3, 4000, 7):
        assert 4002 - subword in {*shortlist.common, *shortlist.translations[subword]}
    assert len(set(shortlist.common)) == 2048


@needs_gpu
@pytest.mark.parametrize("decoder", ["bidirectional_rerank", "stochastic_beam"])
@pytest.mark.parametrize(("options", "tolerance"), [({}, 1e-2), ({"precision": "bfloat16"}, 0.3)])
def test_a_gpu_decodes_as_the_cpu_does(run, transformer, decoder, options, tolerance):
    models = [run.r2l, transformer] + [run.l2r] * (decoder == "bidirectional_rerank")
    found = n_best(run, models, decoder=decoder, device="cuda", **options)
    assert_close(found, n_best(run, models, decoder=decoder), tolerance)


@needs_gpu
def test_a_gpu_trains_a_model_that_the_cpu_can_use(run, mmnmt, tmp_path):
    options = ["--trainer.accelerator", "gpu", "--model.prefer_bfloat16", "true"]
    assert mmnmt(*tiny_fit(run.corpus, tmp_path, *options)).status == 0
    lines = [entries[0].text for entries in n_best(run, [tmp_path / "best.ckpt"])]
    assert sum(map(str.__eq__, lines, run.dev_en.read_text().splitlines())) >= 18


@pytest.mark.parametrize(
    "missing",
    ["_linear_pointwise", "_reorder_linear_weight", "qlinear_prepack", "qlinear_pointwise", "_int_mm"],
)
def test_a_missing_private_operator_gives_way_to_a_public_one(run, missing, monkeypatch):
    def refuse(*_):
        raise RuntimeError("no such operator")

    settings = [
        {},
        {"fast": True},
        *[{"precision": "int8", "shortlist": True}] * has_int8(torch.device("cpu")),
    ]
    expected = [n_best(run, [run.l2r], **options) for options in settings]
    owner = torch if missing == "_int_mm" else torch.ops.mkldnn if missing[0] == "_" else torch.ops.onednn
    monkeypatch.setattr(owner, missing, refuse, raising=False)
    works.cache_clear()
    try:
        for options, own, tolerance in zip(settings, expected, [1e-4, 0.2, 1e-3], strict=False):
            assert_close(n_best(run, [run.l2r], **options), own, tolerance)
    finally:
        works.cache_clear()
