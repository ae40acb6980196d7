"""best.ckpt is the better, on dev, of the best epoch and the mean of the last ones."""

import re

import pytest
import sacrebleu
import torch
from conftest import finish, logged, start, tiny_fit, weights, write_lines

from mmnmt import Translator
from mmnmt.checkpoint import load_model
from mmnmt.data.corpus import Corpus

# The first epoch is a trained model plus some noise, and the second is that model minus the same noise.
SHAKE = """
import lightning, torch

class Shake(lightning.Callback):
    def on_train_epoch_start(self, trainer, module):
        draws = torch.Generator().manual_seed(0)
        for weight in module.parameters():
            weight.data += (0.2, -0.4)[trainer.current_epoch] * torch.randn(weight.shape, generator=draws)
"""


def dev_score(run, path, monitor):
    sources, references = run.dev_ja.read_text().splitlines(), run.dev_en.read_text().splitlines()
    translator = Translator.load(path, "greedy")
    if monitor == "val_bleu":
        return sacrebleu.corpus_bleu(translator.translate(sources), [references]).score
    tokens = sum(len(ids) + 1 for ids in Corpus(run.corpus).text.target.encode(references))
    return -sum(translator.score(sources, references)) / tokens


@pytest.mark.parametrize(
    ("monitor", "devices", "winner"),
    [
        ("val_loss", 1, "epoch"),
        ("val_bleu", 1, "epoch"),
        ("val_bleu", 1, "the mean"),
        ("val_loss", 2, "the mean"),
    ],
)
def test_the_better_is_kept_and_named_and_then_tuned(run, mmnmt, tmp_path, monitor, devices, winner):
    options = [
        "--checkpoints.average_last",
        4,
        "--checkpoints.monitor",
        monitor,
        "--trainer.devices",
        devices,
    ]
    if winner == "epoch":  # the first epochs drag the mean down
        options += ["--trainer.max_epochs", 4, "--data.batch_size", 32, "--seed_everything", 1]
    else:
        options += ["--plugins", write_lines(tmp_path / "shake.py", [SHAKE]), "--trainer.callbacks", "Shake"]
        options += ["--finetune_from", run.l2r, "--model.optimizer", "Sgd", "--model.optimizer.rate", 0]
        options += ["--trainer.max_epochs", 2]
    command = tiny_fit(run.corpus, tmp_path, *options)
    result = mmnmt(*command) if devices == 1 else finish(start(*command))
    assert result.status == 0 and f"best.ckpt is {winner}" in result.err, result.err
    best, mean = tmp_path / "best.ckpt", tmp_path / "mean.ckpt"
    assert mmnmt("average", "--models", *tmp_path.glob("epoch-*.ckpt"), "--out", mean).status == 0

    pick = min if monitor == "val_loss" else max
    scores = pick(logged(tmp_path, monitor)), dev_score(run, mean, monitor)
    said = re.search(rf"{monitor} ([\d.]+), against ([\d.]+)", result.err).groups()
    assert sorted(map(float, said)) == pytest.approx(sorted(scores), abs=1e-3)
    assert dev_score(run, best, monitor) == pytest.approx(pick(scores), abs=1e-4)
    assert load_model(best).word_penalty is not None
    if winner == "the mean":
        torch.testing.assert_close(weights(best), weights(run.l2r))
