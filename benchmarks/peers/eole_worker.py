"""Eole, on mmnmt's weights.

Its encoder reads padding, so a sentence scores as ours does only if none in its batch is longer.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from eole import train_single
from eole.config.run import PredictConfig, TrainConfig
from eole.predict import Translator, build_predictor
from exported import Exported
from protocol import serve
from safetensors.torch import save_file
from torch_peer import SEARCH_OPTIONS, SPECIALS, Batch, TorchPeer, stored_vocabularies

_RENAMED = {
    "encoder.embeddings.make_embedding.emb_luts.0.weight": "src_emb.embeddings.weight",
    "decoder.embeddings.make_embedding.emb_luts.0.weight": "tgt_emb.embeddings.weight",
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

    def training_config(self, model: Exported, data: dict[str, Any], recipe: dict[str, Any]) -> TrainConfig:
        return TrainConfig(
            model={**_network(model), "share_decoder_embeddings": model.tie_output},
            training=recipe,
            unk_token=SPECIALS[0],
            **data,
        )


def _network(model: Exported) -> dict[str, Any]:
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
    renamed = {_RENAMED.get(name, name): weight for name, weight in weights.items()}
    save_file(renamed, folder / "model.00.safetensors")
    config = {"model": _network(model), "src_vocab": "", "tgt_vocab": ""}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps(stored_vocabularies(model)))


if __name__ == "__main__":
    serve(Eole)
