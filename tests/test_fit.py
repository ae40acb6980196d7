"""Training through the command line."""

import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import sacrebleu
import torch
import yaml
from conftest import logged, tiny_fit, write_lines

from mmnmt import Translator
from mmnmt.checkpoint import read_checkpoint, stored_weights
from mmnmt.data.corpus import Corpus
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.transformer import Transformer
from mmnmt.text.subwords import BOS, EOS
from mmnmt.training.data import Batch
from mmnmt.training.metrics import DevScores
from mmnmt.training.optimizers import AdamW
from mmnmt.training.schedules import Trapezoid

TINY = [
    "--model.network.embedding_size",
    4,
    "--model.network.hidden_size",
    4,
    "--length_ratio.target",
    "null",
]


@pytest.mark.parametrize("config", [[], ["--config", "configs/paper.yaml"]])
def test_the_papers_rate_in_each_of_16_epochs(run, mmnmt, tmp_path, config, monkeypatch):
    rates = []
    step = torch.optim.SGD.step
    monkeypatch.setattr(
        torch.optim.SGD,
        "step",
        lambda sgd, closure: rates.append(sgd.param_groups[0]["lr"]) or step(sgd, closure),
    )
    limits = ["--trainer.limit_train_batches", 2, "--trainer.limit_val_batches", 0]
    limits += ["--trainer.enable_progress_bar", "true"]
    result = mmnmt(
        "fit", *config, "--data.dir", run.corpus, "--trainer.default_root_dir", tmp_path, *TINY, *limits
    )
    assert result.lines == [] and "Epoch 15" in result.err  # the progress bar keeps off standard output
    assert rates[::2] == rates[1::2] == [1] * 10 + [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64]


@pytest.fixture
def settings(mmnmt, capfd):
    def printed(*options):
        with pytest.raises(SystemExit):
            mmnmt("fit", *options, "--data.dir", "corpus", "--print_config")
        return yaml.safe_load(capfd.readouterr().out)

    return printed


def test_the_paper_config_is_the_defaults_and_small_only_narrows_it(settings):
    paper, small = settings("--config", "paper"), settings("--config", "small")
    for config in paper, small:  # the one default that departs from the paper
        assert config["length_ratio"] == {"target": 0.98, "unit": "subwords", "beam_size": 10}
        config["length_ratio"] |= {"target": 0.99, "unit": "words"}
    assert (
        paper == settings() and paper["data"]["batch_size"] == 64 and paper["model"]["max_gradient_norm"] == 5
    )
    paper["model"]["network"]["init_args"] |= {"embedding_size": 256, "hidden_size": 256}
    assert paper == small


@pytest.mark.parametrize("way", ["option", "class_path", "text", "file"])
@pytest.mark.parametrize(
    ("earlier", "part", "kind"),
    [
        ([], "optimizer", AdamW),
        ([], "network", Transformer),
        (["--config", "small"], "optimizer", AdamW),
        (["--config", "quick"], "optimizer", AdamW),  # from its own subclass
        (["--config", "small"], "network", Transformer),
        (["--config", "quick", "--model.schedule", "Halving"], "schedule", Trapezoid),
    ],
)
def test_another_class_starts_from_its_own_defaults(settings, tmp_path, way, earlier, part, kind):
    text = json.dumps({"model": {part: {"class_path": kind.__name__}}})
    later = {
        "option": [f"--model.{part}", kind.__name__],
        "class_path": [f"--model.{part}.class_path", kind.__name__],
        "text": ["--config", text],
        "file": ["--config", write_lines(tmp_path / "later.yaml", [text])],
    }[way]
    assert settings(*earlier, *later)["model"][part]["init_args"] == asdict(kind())


def test_the_same_class_keeps_its_settings_and_another_takes_those_given_with_it(settings):
    again = ["--model.optimizer", "Muon", "--config", '{"model": {"network": "mmnmt.networks.lstm.Lstm"}}']
    once, twice = (settings("--config", "quick", *more)["model"] for more in ([], again))
    assert all(once[part]["init_args"] == twice[part]["init_args"] for part in ("network", "optimizer"))
    later = {"model": {"optimizer": {"class_path": "AdamW", "init_args": {"rate": 0.5}}}}
    found = settings("--config", "quick", "--config", json.dumps(later))["model"]["optimizer"]
    assert found["init_args"] == asdict(AdamW(rate=0.5))


@pytest.mark.parametrize("epochs", [-1, "null"])
def test_trapezoid_needs_to_know_the_end(run, mmnmt, tmp_path, epochs):
    endless = ["--trainer.max_epochs", epochs, "--trainer.max_time", "00:00:01:00"]
    command = tiny_fit(run.corpus, tmp_path / "run", *endless, "--length_ratio.target", "null")
    mmnmt(*command).refused("Trapezoid", "--trainer.max_steps")
    assert not list(tmp_path.iterdir())
    assert mmnmt(*command, "--trainer.max_steps", 4, "--trainer.log_every_n_steps", 1).status == 0
    assert logged(tmp_path / "run", "rate") == pytest.approx([0.06, 0.06, 0.06, 0.03])


def test_help_says_what_r2l_is(mmnmt, capfd):
    with pytest.raises(SystemExit):
        mmnmt("fit", "--help")
    text = " ".join(capfd.readouterr().out.split())
    assert "r2l writes the last subword first" in text and "nothing to do with a script" in text


def test_the_length_ratio_in_validation_counts_bleus_words(run):
    scores = DevScores(Corpus(run.corpus).text.target.rules)
    scores.update(torch.tensor(6.0), 4, ["Xylophones, zithers."], ["A cough."])
    scores.update(torch.tensor(3.0), 2, ["Yes"], ["I have a fever."])
    found = scores.compute()
    assert (found["val_loss"], found["val_length_ratio"]) == (9 / 6, 5 / 8)


@pytest.mark.parametrize("limit", [0, 0.5])
def test_an_update_is_the_clipped_gradient_of_the_loss_per_sentence(run, mmnmt, tmp_path, limit):
    options = [
        "--data.batch_size",
        300,
        "--trainer.max_epochs",
        1,
        "--seed_everything",
        1,
        "--model.network.dropout",
        0,
    ]
    options += ["--model.max_gradient_norm", limit, "--trainer.default_root_dir", tmp_path]
    assert mmnmt("fit", "--data.dir", run.corpus, *TINY, *options).status == 0

    corpus = Corpus(run.corpus)
    torch.manual_seed(1)
    network = Lstm(4, 4, dropout=0).build(len(corpus.text.source), len(corpus.text.target))
    batch = Batch.of(corpus.train, np.arange(300), "l2r", corpus.text.target.special)
    logits = network.logits(
        network.advance(batch.target[:, :-1], network.start(batch.source, batch.source_mask))[0]
    )
    (
        torch.nn.functional.cross_entropy(logits.mT, batch.target[:, 1:], ignore_index=0, reduction="sum")
        / 300
    ).backward()
    assert torch.nn.utils.clip_grad_norm_(network.parameters(), limit or 1e9) > 0.5
    expected = {name: weight.data - weight.grad for name, weight in network.named_parameters()}
    torch.testing.assert_close(dict(stored_weights(read_checkpoint(tmp_path / "last.ckpt"))), expected)


def test_r2l_reverses_the_target_only_and_keeps_eos_last(run):
    corpus, rows = Corpus(run.corpus), np.arange(8)
    forward, backward = (
        Batch.of(corpus.train, rows, direction, corpus.text.target.special) for direction in ("l2r", "r2l")
    )
    assert torch.equal(forward.source, backward.source)
    for one, other in zip(forward.target.tolist(), backward.target.tolist(), strict=True):
        end = one.index(EOS)
        assert other == [BOS, *one[end - 1 : 0 : -1], *one[end:]]


def test_validation_scores_are_those_of_the_best_checkpoint(run):
    sources, references = run.dev_ja.read_text().splitlines(), run.dev_en.read_text().splitlines()
    losses, bleus = logged(run.r2l.parent, "val_loss"), logged(run.r2l.parent, "val_bleu")
    best, translator = losses.index(min(losses)), Translator.load(run.r2l, "greedy")
    tokens = sum(len(ids) + 1 for ids in Corpus(run.corpus).text.target.encode(references))
    assert len(losses) == 6 and read_checkpoint(run.r2l)["epoch"] == best
    assert losses[best] == pytest.approx(-sum(translator.score(sources, references)) / tokens, abs=1e-4)
    assert bleus[best] == pytest.approx(
        sacrebleu.corpus_bleu(translator.translate(sources), [references]).score
    )


def test_runs_given_no_seed_draw_and_record_one(run, mmnmt, tmp_path):
    short = ["--trainer.max_steps", 2, "--length_ratio.target", "null"]
    for name in "ab":
        assert mmnmt(*tiny_fit(run.corpus, tmp_path / name, *short)).status == 0
    assert (
        mmnmt(
            "fit", "--config", tmp_path / "a/config.yaml", "--trainer.default_root_dir", tmp_path / "c"
        ).status
        == 0
    )
    a, b, c = (
        read_checkpoint(tmp_path / name / "best.ckpt")["state_dict"]["network.output.bias"] for name in "abc"
    )
    assert torch.equal(a, c) and not torch.equal(a, b)


def test_a_finished_run_is_not_overwritten_unasked(run, mmnmt):
    before = run.l2r.read_bytes()
    mmnmt(*tiny_fit(run.corpus, run.l2r.parent)).refused("already holds best.ckpt", "--overwrite")
    assert run.l2r.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--data.dir", "nowhere"], "no prepared corpus"),
        (["--config", "quikc"], "quick"),
        (["--model.direction", "up"], "l2r"),
        (["--model.network.hidden_size", 7], "must be even"),
        (["--model.optimizer.rate", -1], "rate must be at least 0"),
        (["--model.learning_rate", 1], "learning_rate"),
        (["--trainer.accelerator", "abacus"], "abacus"),
        (["--trainer.default_root_dir", "/proc/none"], "cannot write"),
        (["--trainer.val_check_interval", 1000], "val_check_interval"),
        (["--ckpt_path", "missing.ckpt"], "missing.ckpt"),
    ],
)
def test_a_mistake_is_one_line(run, mmnmt, tmp_path, options, phrase):
    mmnmt(*tiny_fit(run.corpus, tmp_path, *options)).refused(phrase)


def test_an_offline_wandb_run_holds_config_curves_and_samples(run, mmnmt, tmp_path):
    options = ["--config", "wandb", "--trainer.max_epochs", 2, "--trainer.log_every_n_steps", 5]
    assert mmnmt(*tiny_fit(run.corpus, tmp_path, *options)).lines == []
    (record,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", record]
    dump = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    names = [
        "hidden_size",
        "train_loss",
        "val_loss",
        "rate",
        "tokens_per_second",
        "val_bleu",
        "val_length_ratio",
    ]
    assert [name for name in [*names, "word_penalty", '"exit"'] if name not in dump] == []
    table = json.loads(min(record.parent.glob("files/media/table/samples*")).read_text())
    assert table["data"][0][1:3] == list(Corpus(run.corpus).dev_text[0])
    assert (tmp_path / "best.ckpt").exists()


def test_a_strategy_can_be_given_as_a_class(mmnmt, capfd):
    strategy = ["--trainer.strategy", "DDPStrategy", "--trainer.strategy.process_group_backend", "gloo"]
    with pytest.raises(SystemExit):
        mmnmt("fit", "--data.dir", "corpus", *strategy, "--print_config")
    assert (
        yaml.safe_load(capfd.readouterr().out)["trainer"]["strategy"]["init_args"]["process_group_backend"]
        == "gloo"
    )


def test_a_jobs_log_has_plain_lines_and_says_where_it_starts(run, mmnmt, tmp_path):
    command = tiny_fit(run.corpus, tmp_path, "--trainer.enable_progress_bar", "null", "--ckpt_path", "last")
    first, second = (mmnmt(*command, "--trainer.max_epochs", epochs).err for epochs in (1, 2))
    assert "starts afresh" in first and f"carrying on from {tmp_path / 'last.ckpt'}" in second
    assert all(line.startswith("mmnmt: ") for line in (first + second).splitlines())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_accelerator_is_named(run, mmnmt, tmp_path):
    mmnmt(*tiny_fit(run.corpus, tmp_path, "--trainer.accelerator", "cuda")).refused("cuda is not available")
