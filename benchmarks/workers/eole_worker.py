"""Eole, on mmnmt's weights.

Its LSTM encoder reads padding, so a sentence scores as ours does only if none in its batch is longer.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from eole import train_single
from eole.config.run import PredictConfig, TrainConfig
from eole.modules.transformer_mlp import MLP
from eole.predict import Translator, build_predictor
from exported import Exported
from protocol import Reply, Train, serve
from safetensors.torch import save_file
from torch_peer import SEARCH_OPTIONS, SPECIALS, Batch, TorchPeer, stored_vocabularies

_RENAMED = {
    "encoder.embeddings.make_embedding.emb_luts.0.weight": "src_emb.embeddings.weight",
    "decoder.embeddings.make_embedding.emb_luts.0.weight": "tgt_emb.embeddings.weight",
}
# A Transformer's parts. Several names cut a stacked matrix up.
_OUTER_PARTS = {
    "source_embedding": "src_emb.embeddings",
    "target_embedding": "tgt_emb.embeddings",
    "source_norm": "encoder.layer_norm",
    "target_norm": "decoder.layer_norm",
    "output": "generator",
}
_LAYER_PARTS = {
    "self_attention_norm": "input_layernorm",
    "self_attention_to_qkv": "self_attn.linear_query self_attn.linear_keys self_attn.linear_values",
    "self_attention_out": "self_attn.final_linear",
    "cross_attention_norm": "precontext_layernorm",
    "cross_attention_to_queries": "context_attn.linear_query",
    "to_memory": "context_attn.linear_keys context_attn.linear_values",
    "cross_attention_out": "context_attn.final_linear",
    "feed_forward_norm": "post_attention_layernorm",
    "feed_forward_up": "mlp.gate_up_proj",
    "feed_forward_down": "mlp.down_proj",
}


class Eole(TorchPeer):
    training = train_single

    def load(self, models: Sequence[Exported]) -> Translator:
        config = PredictConfig(
            model_path=[str(model.converted("eole", _write_checkpoint)) for model in models],
            src="",
            gpu_ranks=self.gpu_ranks,
            compute_dtype="fp32",
            **SEARCH_OPTIONS,
        )
        translator = build_predictor(config, self.device_id)
        if self.setup.precision == "int8":
            # What its own int8 option is written to do. In 0.6.4 that option fails while being validated.
            torch.quantization.quantize_dynamic(translator.model, dtype=torch.qint8, inplace=True)
        return translator

    def search(self, batch: Batch) -> dict[str, Any]:
        return self.translator.predict_batch(batch, attn_debug=False)

    def train(self, request: Train) -> Reply:
        # It has a dropout inside each feed-forward block too, with no option. That would be unequal work.
        with patch.object(MLP, "dropout_1", torch.nn.Identity(), create=True):
            return super().train(request)

    def training_config(self, model: Exported, data: dict[str, Any], recipe: dict[str, Any]) -> TrainConfig:
        ties = {"share_decoder_embeddings": model.tie_output, "share_embeddings": model.tie_source}
        return TrainConfig(
            model=_network(model) | ties,
            training=recipe | {"compute_dtype": "bf16" if self.setup.precision == "bfloat16" else "fp32"},
            share_vocab=model.tie_source,
            unk_token=SPECIALS[0],
            **data,
        )


def _network(model: Exported) -> dict[str, Any]:
    if model.heads:
        return {
            "architecture": "transformer",
            "embeddings": {
                "word_vec_size": model.hidden_size,
                "position_encoding_type": "SinusoidalInterleaved",
            },
            "layers": model.layers,
            "hidden_size": model.hidden_size,
            "heads": model.heads,
            "transformer_ff": model.feed_forward,
            **dict.fromkeys(["add_qkvbias", "add_final_linear_bias", "add_ffnbias"], True),
        }
    return {
        "architecture": "custom",  # "rnn" would force a one-way encoder
        "embeddings": {"word_vec_size": model.embedding_size, "position_encoding_type": None},
        "encoder": {"encoder_type": "brnn"},
        "decoder": {"decoder_type": "rnn", "bidirectional_encoder": True, "global_attention": "general"},
        "input_feed": 1,
        "layers": model.layers,
        "hidden_size": model.hidden_size,
    }


def _write_checkpoint(model: Exported, folder: Path) -> None:
    weights = torch.load(model.weights_file, mmap=True)
    renamed = _transformer(weights) if model.heads else {_RENAMED.get(n, n): w for n, w in weights.items()}
    save_file(renamed, folder / "model.00.safetensors")
    config = {"model": _network(model), "src_vocab": "", "tgt_vocab": ""}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps(stored_vocabularies(model)))


def _transformer(ours: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    # Its sines and cosines alternate where ours stand in two halves, so the width is put in that order.
    order = torch.arange(ours["source_embedding"].shape[1]).view(2, -1).T.flatten()
    theirs = {}
    for name, weight in ours.items():
        *place, part, kind = (
            re.sub(r"to_memory\.(\d+)", r"target_layers.\1.to_memory", name)
            .replace("_embedding", "_embedding.weight")
            .replace("attention.", "attention_")
            .replace("feed_forward.", "feed_forward_")
            .split(".")
        )
        if part.endswith("norm") or part in (
            "self_attention_out",
            "cross_attention_out",
            "feed_forward_down",
        ):
            weight = weight[order]
        elif weight.ndim == 2:
            weight = weight[:, order]
        prefix = (
            f"{'encoder' if place[0] == 'source_layers' else 'decoder'}.transformer_layers.{place[1]}."
            if place
            else ""
        )
        names = (_LAYER_PARTS if place else _OUTER_PARTS)[part].split()
        theirs |= {
            f"{prefix}{new}.{kind}": piece.clone()
            for new, piece in zip(names, weight.chunk(len(names)), strict=True)
        }
    return theirs


if __name__ == "__main__":
    serve(Eole)
