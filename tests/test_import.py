"""Imported models against transformers itself."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from conftest import write_lines
from hugging_face import FAMILIES, TEXT, byte_level, save_random
from safetensors.torch import load_file, save_file

from mmnmt import Translator, UserError, load_system
from mmnmt.checkpoint import load_model
from mmnmt.cli import main
from mmnmt.decoding import Beam, Greedy, Source
from mmnmt.decoding.decoder import DECODERS
from mmnmt.text.nbest import NbestEntry
from mmnmt.text.pretrained_tokenizer import PretrainedTokenizer
from mmnmt.text.tokenizer import SpecialIds
from mmnmt.training.optimizers import AdamW

EN_DE = ["--source_lang", "en", "--target_lang", "de"]
SOURCES = [TEXT[0], "Two dogs play.", " ".join([TEXT[0]] * 4)]
TARGETS = [TEXT[1], "Zwei Hunde.", " ".join([TEXT[3]] * 3)]


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    @cache
    def of(family):
        folder = tmp_path_factory.mktemp(family)
        tokenizer, model = save_random(family, folder)
        assert main.run(["import", str(folder / "model"), *EN_DE, "--out", str(folder / "ours.ckpt")]) == 0
        return folder / "ours.ckpt", tokenizer, model

    return of


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_scores_and_greedy_output_equal_transformers(imported, family):
    path, tokenizer, model = imported(family)
    translator = Translator.load(path, Greedy(min_length=0, max_length=12), split_sentences=False)
    text, scores = translator.system.models[0].text, translator.score(SOURCES, TARGETS)
    for source, target, score, (found,) in zip(
        SOURCES, TARGETS, scores, translator.n_best(SOURCES, 1), strict=True
    ):
        given = tokenizer(FAMILIES[family][1] + source, text_target=target, return_tensors="pt")
        assert text.source.encode([source]) == given["input_ids"].tolist()
        labels = given["labels"][0]
        tags = {*tokenizer.all_special_ids, *getattr(tokenizer, "id_to_lang_token", ())}
        is_counted = [own == tokenizer.eos_token_id or own not in tags for own in labels.tolist()]
        assert [*text.target.encode([target])[0], tokenizer.eos_token_id] == labels[is_counted].tolist()
        assert text.target.decode(text.target.encode([target])[0]) == target

        with torch.no_grad():
            terms = model(**given).logits[0].log_softmax(1).gather(1, labels[:, None])[is_counted]
        assert score == pytest.approx(float(terms.sum()), abs=1e-4 * len(terms))

        first = is_counted.index(True)
        start = (
            model.prepare_decoder_input_ids_from_labels(labels[None])
            if family != "nllb" and "m2m" not in family
            else torch.tensor([[2, labels[0]]])
        )
        written = model.generate(
            given["input_ids"], decoder_input_ids=start[:, : first + 1], max_new_tokens=12, num_beams=1,
            suppress_tokens=list(text.target.special.unwritten), forced_eos_token_id=None,
            decoder_start_token_id=int(start[0, 0]),
        )[0, first + 1 :].tolist()  # fmt: skip
        assert list(found.tokens) == [own for own in written if own != tokenizer.eos_token_id]


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("family", ["marian", "mbart-50", "flan-t5"])
def test_beam_search_agrees_with_scoring(imported, family, fast):
    translator = Translator.load(
        [imported(family)[0]] * 2, Beam(beam_size=4, max_length=8), fast=fast, stack=True
    )
    (found,) = translator.n_best(SOURCES[:1], 4)
    forced = translator.system.team().score([Source(SOURCES[0], 0)], [[entry.tokens for entry in found]])[0]
    assert [entry.log_probability for entry in found] == pytest.approx(forced, abs=0.05 if fast else 1e-4)


@pytest.mark.parametrize("decoder", sorted(DECODERS.keys() - {"list_rerank"}))
def test_every_decoder_gives_what_an_imported_model_scores(imported, decoder):
    models = [imported(family)[0] for family in ("mbart-50", "t5")][: 1 + (decoder == "bidirectional_rerank")]
    translator = Translator.load(models, DECODERS[decoder](max_length=6), seed=0)
    ((found,),) = translator.n_best(SOURCES[:1], 1)
    ((forced,),) = Translator.load(models[0]).system.team().score([Source(SOURCES[0], 0)], [[found.tokens]])
    assert found.log_probability == pytest.approx(forced, abs=1e-4)


def test_average_score_and_rerank_take_an_imported_model(imported, mmnmt, tmp_path):
    path, mean, source = (
        imported("t5")[0],
        tmp_path / "mean.ckpt",
        write_lines(tmp_path / "a.en", SOURCES[:1]),
    )
    assert mmnmt("average", "--models", path, shutil.copy(path, tmp_path), "--out", mean).status == 0
    assert load_model(mean).origin == load_model(path).origin
    (expected,) = Translator.load(path).score(SOURCES[:1], TARGETS[:1])
    target = write_lines(tmp_path / "a.de", TARGETS[:1])
    (scored,) = mmnmt("score", "--models", mean, "--source", source, "--target", target).lines
    nbest = write_lines(tmp_path / "a.nbest", [f"0 ||| {TARGETS[0]} ||| F0= -1 ||| -1"])
    (entry,) = mmnmt("rerank", "--models", mean, "--source", source, "--nbest", nbest, "--n_best", 1).lines
    assert [float(scored), NbestEntry.parse(entry).features["l2r"]] == pytest.approx([expected] * 2, abs=1e-3)


@pytest.mark.parametrize(("family", "rate"), [("t5", 0.001), ("marian", 0.0001)])
def test_the_finetuning_rate_suits_the_family(imported, family, rate):
    optimizer = AdamW(rate=None).build(load_model(imported(family)[0]).load_network())
    assert optimizer.param_groups[0]["lr"] == rate


def test_a_checkpoint_holds_its_origin_and_needs_no_transformers(imported):
    path = imported("marian")[0]
    assert load_model(path).origin == {"name": "model", "revision": None, "licence": "mit"}
    code = f"import sys, mmnmt; mmnmt.Translator.load({str(path)!r}).translate(['a'])"
    code += "; print('transformers' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("family", ["marian", "t5"])
def test_what_the_tokenizer_cannot_spell_is_reported_and_no_value_changes(imported, family, caplog):
    translator = Translator.load(imported(family)[0], Greedy(max_length=2))
    translator.translate(["The man", "The {man} Ø", "The </s> man"])
    assert "line 2, 3: the model's tokenizer cannot spell { } Ø" in caplog.text
    source = translator.system.models[0].text.source
    assert source.encode(["The </s>"])[0].count(source.special.end) == 1
    if family == "marian":  # the tiny T5 lacks the real one's NFKC table
        assert source.decode(source.encode(["1½ or 10⁶"])[0][:-1]) == "1 1/2 or 10^6"


def test_signs_that_the_tokenizer_lacks_are_written_in_ascii():
    vocabulary = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *"▁0156*+/-"]]
    stored = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, unk_id=2))
    stored.normalizer, special = tokenizers.normalizers.NFKC(), SpecialIds(0, (0,), 1, (0,), 2)
    pieces = [piece for piece, _ in vocabulary]
    tokenizer = PretrainedTokenizer("en", "tokenizers", stored.to_str(), pieces, special, [], [])
    encoded = tokenizer.encode(["10⁶", "−5", "5±1"])
    assert ["".join(pieces[own] for own in ids) for ids in encoded] == ["10**6", "-5", "5+/-1"]


def test_a_line_past_the_learned_positions_is_refused(imported):
    with pytest.raises(UserError, match=r"line 2.*limit of 126"):
        Translator.load(imported("bart")[0]).translate(["a", "z " * 100])


def test_a_mistake_is_one_line(imported, mmnmt, tmp_path):
    def attempt(folder, *options):
        return mmnmt("import", folder, "--out", tmp_path / "out.ckpt", *(options or EN_DE))

    t5, nllb, marian = (imported(family)[0].parent / "model" for family in ("t5", "nllb", "marian"))
    attempt(t5, "--source_lang", "en", "--target_lang", "ja").refused("en to de", "--prompt")
    attempt(nllb, "--source_lang", "en", "--target_lang", "tlh").refused("no tag for tlh")
    attempt(marian, "--source_lang", "fr", "--target_lang", "de").refused("source language is en")
    attempt(tmp_path / "nowhere").refused("not a folder")
    attempt(tmp_path).refused("config.json")
    for missing, phrase in ("model.safetensors", "model.safetensors"), ("tokenizer.json", "tokenizer"):
        attempt(shutil.copytree(t5, tmp_path / missing, ignore=shutil.ignore_patterns(missing))).refused(
            phrase
        )
    weights = load_file(t5 / "model.safetensors")
    del weights["encoder.final_layer_norm.weight"]
    save_file(weights, shutil.copytree(t5, tmp_path / "partial") / "model.safetensors")
    attempt(tmp_path / "partial").refused("lacks weights")
    assert not (tmp_path / "out.ckpt").exists()
    mmnmt("import", t5, *EN_DE, "--out", imported("t5")[0]).refused("--overwrite")
    mmnmt("predict", "--models", "google-t5/t5-small").refused("t5-small", "mmnmt import")
    mmnmt("predict", "--models", imported("t5")[0], "--language_model", t5 / "config.json").refused(
        "not a folder"
    )


def test_a_repositorys_code_is_never_run(mmnmt, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    mmnmt("import", tmp_path, *EN_DE, "--out", tmp_path / "out.ckpt").refused("own model", "Marian")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("family", "direction"), [("t5", "l2r"), ("mbart-50", "r2l"), ("marian", "r2l")])
def test_finetuning_learns_in_either_direction(imported, mmnmt, tmp_path, family, direction):
    pairs = write_lines(tmp_path / "pairs.tsv", map("\t".join, zip(SOURCES[:2], TARGETS[:2], strict=True)))
    path, files = imported(family)[0], ["--train", *[pairs] * 30, "--dev", pairs]
    assert mmnmt("prepare", *EN_DE, *files, "--text_from", path, "--out", tmp_path / "corpus").status == 0
    fit = ["fit", "--data.dir", tmp_path / "corpus", "--trainer.default_root_dir", tmp_path]
    fit += ["--config", "finetune", "--model.direction", direction, "--model.optimizer.rate", 0.01]
    fit += ["--data.batch_size", 2, "--seed_everything", 0, "--trainer.max_epochs", 10]
    fit += ["--checkpoints.average_last", 2, "--length_ratio.target", "null"]
    mmnmt(*fit).refused("--finetune_from")
    assert mmnmt(*fit, "--finetune_from", path).status == 0
    tuned = Translator.load(tmp_path / "best.ckpt", word_penalty=0, fast=True)
    assert tuned.translate(SOURCES[:2]) == TARGETS[:2] and tuned.system.models[0].origin["licence"] == "mit"
    assert tuned.system.models[0].shortlist is None  # it would ban every word that the corpus lacks
    assert len(Translator.load([path, tmp_path / "best.ckpt"], word_penalty=0).translate(SOURCES[1:2])) == 1


def test_a_language_model_adds_its_log_likelihood_with_a_tuned_weight(run, mmnmt, tmp_path, monkeypatch):
    tokenizer = byte_level(transformers.GPT2Tokenizer)
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=2, initializer_range=0.5
    )
    (model := transformers.GPT2LMHeadModel(config).eval()).save_pretrained(tmp_path / "lm")
    tokenizer.save_pretrained(tmp_path / "lm")
    options = ["--models", run.l2r, "--language_model", tmp_path / "lm"]
    for entry in map(
        NbestEntry.parse, mmnmt("predict", *options, "--input", run.dev_ja, "--n_best", 2).lines
    ):
        ids = torch.tensor([tokenizer.encode(f"<|endoftext|>{entry.text}\n")])
        expected = -model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        assert entry.features["lm"] == pytest.approx(expected, abs=1e-3)
    mmnmt("predict", *options, "--input", run.dev_ja, "--decoder", "beam").refused("can only rerank")
    monkeypatch.chdir(tmp_path)
    tune = "tune", "--models", run.l2r, "--language_model", "lm", "--dev", run.dev_ja, run.dev_en
    assert mmnmt(*tune, "--out", "system.yaml").status == 0
    monkeypatch.chdir(tmp_path.parent)  # the folder is found from the system file
    system = Path(tmp_path.name, "system.yaml")
    lines = mmnmt("predict", "--config", system, "--input", run.dev_ja).lines
    assert load_system(system).translate(run.dev_ja.read_text().splitlines()) == lines
    assert (
        "lm:" in system.read_text() and sum(map(str.__eq__, lines, run.dev_en.read_text().splitlines())) >= 18
    )
