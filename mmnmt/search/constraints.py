"""What a hypothesis may say next."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmnmt.networks.contract import Selection, to_device


@dataclass(frozen=True)
class Constraints:
    start: list[int]  # what every hypothesis begins with
    end: int  # EOS
    unwritten: Tensor  # ids of the special tokens that are never written
    blank: Tensor  # (V,) true for the tokens that print nothing
    min_length: int

    def tokens_left(self, limits: np.ndarray, length: int, selection: Selection) -> Tensor | None:
        """(N,) tokens that each row may still write, from (B,) limits. `None` while no limit binds."""
        if length < limits.min() and limits.min() > 1:
            return None
        left = to_device(limits - length, selection.slots.device)
        return left.index_select(0, selection.slots // selection.rows.shape[1])

    def apply(self, log_probabilities: Tensor, last_tokens: Tensor, length: int, left: Tensor | None) -> None:
        """In (N, V), give -inf to the tokens that may not follow `length` others."""
        log_probabilities.index_fill_(1, self.unwritten, -torch.inf)
        ending = log_probabilities[:, self.end]
        if length < self.min_length:
            ending.fill_(-torch.inf)
        if self.min_length:
            # One of the first two tokens must print something, or the line could come out empty.
            if length == 1:
                must_print = self.blank.index_select(0, last_tokens)
                ending.masked_fill_(must_print, -torch.inf)
                log_probabilities.masked_fill_(must_print[:, None] & self.blank, -torch.inf)
            elif length == 0 and left is not None:
                log_probabilities.masked_fill_((left == 1)[:, None] & self.blank, -torch.inf)
        if left is not None:
            # At its limit a hypothesis pays for EOS like any other, so forced scoring agrees with search.
            kept = ending.clone()
            log_probabilities.masked_fill_((left == 0)[:, None], -torch.inf)
            ending.copy_(kept)
