"""OpenNMT-py, on mmnmt's weights. Its ensembles average logits, so only single models score as ours do."""

import io
import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from exported import BOS, EOS, Exported
from onmt import opts, train_single
from onmt.translate.translator import Translator, build_translator
from onmt.utils.parse import ArgumentParser
from protocol import Ids, Reply, Score, Setup, serve, timed
from torch import Tensor
from torch_peer import SEARCH_OPTIONS, SPECIALS, Batch, TorchPeer, in_batches, stored_vocabularies


class OpenNmt(TorchPeer):
    training = train_single

    def __init__(self, setup: Setup) -> None:
        os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # its checkpoints hold a Namespace
        super().__init__(setup)
        if setup.rescorers:
            self.rescorer = self.load([Exported.read(folder) for folder in setup.rescorers])

    def load(self, models: Sequence[Exported]) -> Translator:
        options = _options(
            opts.translate_opts,
            ["--model", "", "--src", ""],
            models=[str(model.converted("opennmt", _write_checkpoint) / "model.pt") for model in models],
            gpu=self.device_id,
            precision="int8" if self.setup.precision == "int8" else "fp32",  # accepted, but changes nothing
            **SEARCH_OPTIONS,
        )
        return build_translator(options, self.device_id, out_file=io.StringIO())

    def search(self, batch: Batch) -> dict[str, Any]:
        return self.translator.translate_batch(batch, attn_debug=False)

    def score(self, request: Score) -> Reply:
        """Its gold scoring, without the search that follows it. `_score` runs only language models."""
        pairs = list(zip(request.sources, request.targets, strict=True))

        def score_rows(rows: list[int]) -> list[float]:
            batch = self.source_batch([pairs[row][0] for row in rows])
            # With only BOS and EOS in a batch, it would squeeze the time axis away.
            batch["tgt"] = self.padded([[BOS, *pairs[row][1], EOS] for row in rows], width=3)
            source, final, states, lengths = self.rescorer._run_encoder(batch)
            self.rescorer.model.decoder.init_state(source, states, final)
            return self.rescorer._score_target(batch, states, lengths, None)[0].tolist()

        # Target padding costs the most, since it goes through the output layer.
        lengths = [(len(target), len(source)) for source, target in pairs]
        scores, seconds = timed(lambda: in_batches(lengths, request.batch_size, score_rows))
        return {"seconds": seconds, "scores": scores}

    def training_config(self, model: Exported, data: dict[str, Any], recipe: dict[str, Any]) -> Namespace:
        options = _options(
            opts.train_opts,
            ["--data", "", "--src_vocab", ""],
            **_network(model) | data | recipe | {"data": str(data["data"])},  # which it parses as YAML
            default_specials=SPECIALS,
            share_decoder_embeddings=model.tie_output,
        )
        ArgumentParser.validate_train_opts(options)
        ArgumentParser.update_model_opts(options)
        return options

    def padded(self, sentences: Sequence[Ids], width: int = 0) -> Tensor:
        return super().padded(sentences, width)[:, :, None]  # an axis for word features


def _network(model: Exported) -> dict[str, Any]:
    return {
        "encoder_type": "brnn",
        "decoder_type": "rnn",
        "rnn_type": "LSTM",
        "global_attention": "general",
        "input_feed": 1,
        "layers": model.layers,
        "word_vec_size": model.embedding_size,
        "hidden_size": model.hidden_size,
    }


def _options(declare: Callable[[ArgumentParser], None], required: list[str], **chosen: Any) -> Namespace:
    """The defaults of one of its commands, with our choices on top."""
    parser = ArgumentParser()
    declare(parser)
    return Namespace(**vars(parser.parse_args(required)) | chosen)


def _write_checkpoint(model: Exported, folder: Path) -> None:
    weights = torch.load(model.weights_file, mmap=True)
    checkpoint = {
        "generator": {name: weights.pop(f"generator.{name}") for name in ("weight", "bias")},
        "model": weights,
        "vocab": {**stored_vocabularies(model), "data_task": "seq2seq"},
        "opt": _options(opts.train_opts, ["--data", "", "--src_vocab", ""], **_network(model)),
    }
    torch.save(checkpoint, folder / "model.pt")


if __name__ == "__main__":
    serve(OpenNmt)
