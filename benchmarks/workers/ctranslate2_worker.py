"""CTranslate2, on the weights of one mmnmt Transformer."""

from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2.specs import TransformerSpec
from exported import Exported, as_text
from protocol import Reply, Setup, Translate, serve, timed

_SPECIALS = ["<unk>", "<s>", "</s>"]


class CTranslate2:
    def __init__(self, setup: Setup) -> None:
        (model,) = map(Exported.read, setup.models)
        self.setup, self.folder = setup, model.converted("ctranslate2", _write_model)
        self._load(setup.threads, 1)

    def _load(self, translators: int, threads: int) -> None:
        self.cores = translators, threads
        self.translator = ctranslate2.Translator(
            str(self.folder),
            self.setup.device,
            compute_type=self.setup.precision,
            inter_threads=translators,
            intra_threads=threads,
        )

    def translate(self, request: Translate) -> Reply:
        if self.cores != (request.translators, request.threads):
            self._load(request.translators, request.threads)
        sources = [line.split() for line in as_text(request.sources)]
        options = {"beam_size": request.beam_size, "num_hypotheses": request.n_best, "length_penalty": 0}
        options |= {"max_batch_size": request.batch_size, "return_scores": True, "disable_unk": True}
        search = partial(self.translator.translate_batch, use_vmap=self.setup.vmap, **options)
        results, seconds = timed(lambda: [own for call in request.calls(sources) for own in search(call)])
        nbest = [
            [
                {"tokens": [int(token) for token in tokens if token.isdecimal()], "score": score}
                for tokens, score in zip(result.hypotheses, result.scores, strict=True)
            ]
            for result in results
        ]
        return {"seconds": seconds, "nbest": nbest}


def _write_model(model: Exported, folder: Path) -> None:
    import torch

    weights = {name: weight.numpy() for name, weight in torch.load(model.weights_file).items()}
    spec = TransformerSpec.from_config(model.layers, model.heads)

    def fill(part: Any, name: str) -> None:
        fields = ("gamma", "beta") if name.endswith("norm") else ("weight", "bias")
        for field, kind in zip(fields, ("weight", "bias"), strict=True):
            setattr(part, field, weights[f"{name}.{kind}"])

    angles = np.arange(1000)[:, None] * 10_000 ** (np.arange(0, model.hidden_size, 2) / -model.hidden_size)
    spec.encoder.embeddings[0].weight = weights["source_embedding"]
    spec.decoder.embeddings.weight = weights["target_embedding"]
    fill(spec.decoder.projection, "output")
    for side, half in ("source", spec.encoder), ("target", spec.decoder):
        half.position_encodings.encodings = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
        fill(half.layer_norm, f"{side}_norm")
        for depth, layer in enumerate(half.layer):
            parts = [layer.self_attention.layer_norm, *layer.self_attention.linear]
            parts += [layer.ffn.layer_norm, layer.ffn.linear_0, layer.ffn.linear_1]
            names = [f"self_attention.{name}" for name in ("norm", "to_qkv", "out")]
            names += [f"feed_forward.{name}" for name in ("norm", "up", "down")]
            if side == "target":
                parts += [layer.attention.layer_norm, *layer.attention.linear[::2]]
                names += [f"cross_attention.{name}" for name in ("norm", "to_queries", "out")]
                fill(layer.attention.linear[1], f"to_memory.{depth}")
            for part, name in zip(parts, names, strict=True):
                fill(part, f"{side}_layers.{depth}.{name}")
    source, target = model.vocabularies(_SPECIALS)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    _write_vocabulary_map(model, source, target, folder / "vmap.txt")


def _write_vocabulary_map(model: Exported, source: list[str], target: list[str], path: Path) -> None:
    """mmnmt's shortlist. The empty key lists what every sentence may write."""
    with np.load(model.shortlist_file) as shortlist:
        rules = [("", shortlist["common"]), *zip(source, shortlist["translations"], strict=True)]
    path.write_text("".join(f"{key}\t{' '.join(target[own] for own in ids)}\n" for key, ids in rules))


if __name__ == "__main__":
    serve(CTranslate2)
