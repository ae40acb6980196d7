"""Fine-tuning speed against transformers, which takes each batch right after mmnmt does.

    python benchmarks/finetune.py google-t5/t5-small t5.ckpt corpus

Both use fused AdamW, clipping, label smoothing, no dropout, and bfloat16 autocast if the processor has it.
The losses show equal work.
"""

import argparse
import time
from pathlib import Path

import torch
from lightning import Callback, Trainer
from transformers import AutoModelForSeq2SeqLM

from mmnmt import TranslationModule
from mmnmt.checkpoint import load_model
from mmnmt.runtime.products import has_bfloat16
from mmnmt.training.data import CorpusData
from mmnmt.training.optimizers import AdamW
from mmnmt.training.resuming import load_for_finetuning

RATE, SMOOTHING, WARM_UP_STEPS = 0.001, 0.1, 3


class SideBySide(Callback):
    def __init__(self, name):
        self.peer = AutoModelForSeq2SeqLM.from_pretrained(name).eval()  # which turns dropout off
        self.optimizer = torch.optim.AdamW(self.peer.parameters(), RATE, (0.9, 0.98), fused=True)
        self.steps = []  # target tokens, then each one's seconds and loss

    def on_train_batch_start(self, *_):
        self.began = time.perf_counter()

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        between = time.perf_counter()
        loss = self.peer_step(batch.pairs)
        seconds = between - self.began, time.perf_counter() - between
        self.steps.append((batch.update_tokens, *seconds, outputs["loss"].item(), loss))

    def peer_step(self, pairs):
        following = pairs.target[:, 1:].flatten()
        labels = torch.full_like(following, -100).index_copy(0, pairs.predicted, following[pairs.predicted])
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(labels.device)):
            logits = self.peer(
                pairs.source, pairs.source_mask, decoder_input_ids=pairs.target[:, :-1], use_cache=False
            ).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels, label_smoothing=SMOOTHING)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.peer.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", help="The model on Hugging Face.")
    parser.add_argument("checkpoint", type=Path, help="The same, from `mmnmt import`.")
    parser.add_argument("corpus", type=Path, help="From `mmnmt prepare --text_from`.")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()

    data, race = CorpusData(options.corpus, batch_size=48), SideBySide(options.name)
    recipe = {"loss_per": "token", "label_smoothing": SMOOTHING, "max_gradient_norm": 1.0, "dropout": 0.0}
    network = load_model(options.checkpoint).architecture
    module = TranslationModule(data.text, "l2r", network, AdamW(RATE), prefer_bfloat16=True, **recipe)
    load_for_finetuning(module, options.checkpoint)
    steps = WARM_UP_STEPS + options.steps
    Trainer(
        accelerator="cpu",
        max_steps=steps,
        limit_val_batches=0,
        callbacks=[race],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(module, datamodule=data)

    tokens, *totals = map(sum, zip(*race.steps[WARM_UP_STEPS:], strict=True))
    for name, seconds, loss in zip(("mmnmt", "transformers"), totals[:2], totals[2:], strict=True):
        print(
            f"{name:<14}{tokens / seconds:6.0f} target tokens a second, mean loss {loss / options.steps:.3f}"
        )
    print(f"{totals[1] / totals[0]:.2f}x on {torch.get_num_threads()} thread(s)")


if __name__ == "__main__":
    main()
