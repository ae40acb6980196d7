"""A causal language model, such as GPT-2, as a scorer in reranking."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from mmnmt.data.batches import sorted_batches
from mmnmt.decoding import Hypothesis, Source
from mmnmt.errors import UserError
from mmnmt.pretrained import hub
from mmnmt.runtime.products import FastProducts

_BATCH_SIZE = 24


class LanguageModel:
    """log p(candidate), as a whole line: from the start of a document to a line break."""

    weight = 0.1  # until it is tuned

    def __init__(self, name: str, device: torch.device) -> None:
        with hub.opening(name) as transformers:
            if transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).is_encoder_decoder:
                raise UserError(f"{name} is no causal language model: make it a member with `mmnmt import`")
            self._tokenizer = hub.load_tokenizer(transformers, name)
            self._model: Any = hub.load_whole(transformers.AutoModelForCausalLM, name).to(device)
        self._in_use = threading.Lock()  # transformers' tokenizers are not made for threads

    def score(self, sources: Sequence[Source], lists: Sequence[Sequence[Hypothesis]]) -> list[list[float]]:
        texts = sorted({entry.text for entries in lists for entry in entries})
        with self._in_use:
            ids = self._encode(texts)
        scores: dict[str, float] = {}
        for rows in sorted_batches(list(map(len, ids)), _BATCH_SIZE):
            found = self._log_probabilities([ids[row] for row in rows])
            scores.update(zip((texts[row] for row in rows), found, strict=True))
        return [[scores[entry.text] for entry in entries] for entries in lists]

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        tokenizer, limit = self._tokenizer, getattr(self._model.config, "max_position_embeddings", 10**6)
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        encoded = tokenizer(
            [f"{text}\n" for text in texts], add_special_tokens=False, split_special_tokens=True
        )
        if max(map(len, encoded["input_ids"])) >= limit:
            raise UserError(f"a translation is over the language model's limit of {limit:,} tokens")
        return [[start, *ids] for ids in encoded["input_ids"]]

    @torch.inference_mode()
    def _log_probabilities(self, sentences: Sequence[list[int]]) -> list[float]:
        """Padding on the right needs no mask, since no token sees what follows it."""
        ids = pad_sequence(list(map(torch.tensor, sentences)), True, -1).to(self._model.device)
        with FastProducts():
            logits = self._model(ids[:, :-1].clamp(min=0), use_cache=False).logits  # (B, T, V)
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), ids[:, 1:].flatten(), ignore_index=-1, reduction="none"
        )
        return (-losses.view(len(ids), -1).sum(dim=1)).tolist()
