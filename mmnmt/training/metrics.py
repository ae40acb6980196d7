"""Validation scores from counts, which add up exactly across batches and processes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric

from mmnmt.evaluation.scores import bleu_metric
from mmnmt.text.tokenizer import Tokenizer


class DevScores(Metric):
    full_state_update = False
    loss: Tensor
    counts: Tensor

    def __init__(self, target: Tokenizer) -> None:
        super().__init__()
        self._bleu = bleu_metric(target.language, target.pretokenized)
        self.add_state("loss", torch.zeros(()), dist_reduce_fx="sum")
        # The references' subwords, EOS included; then BLEU's two lengths, 4 matches and 4 totals.
        self.add_state("counts", torch.zeros(11, dtype=torch.int64), dist_reduce_fx="sum")

    def update(
        self, loss: Tensor, subwords: int, hypotheses: Sequence[str], references: Sequence[str]
    ) -> None:
        """`loss` is summed over that many subwords."""
        self.loss += loss
        if references:
            bleu = self._bleu.corpus_score(hypotheses, [references])
            counts = [subwords, bleu.sys_len, bleu.ref_len, *bleu.counts, *bleu.totals]
            self.counts += torch.tensor(counts, device=self.counts.device)

    def compute(self) -> dict[str, float]:
        subwords, words, reference_words, *ngrams = self.counts.tolist()
        bleu = self._bleu.compute_bleu(
            ngrams[:4], ngrams[4:], words, reference_words, self._bleu.smooth_method
        )
        return {
            "val_loss": float(self.loss) / subwords,
            "val_bleu": bleu.score,
            "val_length_ratio": bleu.ratio,
        }
