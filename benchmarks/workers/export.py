"""Write an mmnmt checkpoint as plain files, which the peers' environment can read without mmnmt."""

import json
import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmnmt.checkpoint import read_checkpoint, stored_architecture, stored_shortlist, stored_weights
from mmnmt.networks.lstm import Lstm


def export(checkpoint: Path, folder: Path) -> None:
    """Write shape, shortlist and weights. Tokens keep their ids. An LSTM gets OpenNMT-py's names."""
    stored = read_checkpoint(checkpoint)
    settings, weights = stored_architecture(stored, checkpoint), stored_weights(stored)
    shape = {
        "source_types": len(weights["source_embedding"]),
        "target_types": len(weights["target_embedding"]),
    }
    if isinstance(settings, Lstm):
        shape |= {name: getattr(settings, name) for name in ("embedding_size", "hidden_size", "layers")}
        weights = _as_opennmt(weights, settings)
    else:
        shape |= {"embedding_size": settings.width, "hidden_size": settings.width, "heads": settings.heads}
        shape |= {"layers": settings.target_layers, "feed_forward": settings.feed_forward}
        shape["tie_source"] = torch.equal(weights["source_embedding"], weights["target_embedding"])
    shape |= {"tie_output": settings.tie_output, "dropout": settings.dropout}
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "converted", ignore_errors=True)  # the workers' copies of an earlier export
    (folder / "shape.json").write_text(json.dumps(shape))
    np.savez(folder / "shortlist.npz", **vars(stored_shortlist(stored)))
    # Each tensor gets its own storage, since safetensors refuses views and ties.
    separate = {
        name: weight.float().clone(memory_format=torch.contiguous_format) for name, weight in weights.items()
    }
    torch.save(separate, folder / "weights.pt")


def _as_opennmt(ours: dict[str, Tensor], settings: Lstm) -> dict[str, Tensor]:
    theirs = {
        "encoder.embeddings.make_embedding.emb_luts.0.weight": ours["source_embedding"],
        "decoder.embeddings.make_embedding.emb_luts.0.weight": ours["target_embedding"],
        # OpenNMT-py projects the query where we project the keys.
        "decoder.attn.linear_in.weight": ours["to_keys.weight"].T,
        "decoder.attn.linear_out.weight": torch.cat([ours["to_values.weight"], ours["to_output.weight"]], 1),
        "generator.weight": ours["output.weight"],
        "generator.bias": ours["output.bias"],
    }
    for name, weight in ours.items():
        if name.startswith("encoder."):
            theirs[name.replace("encoder.", "encoder.rnn.")] = weight
    for layer in range(settings.layers):
        below, before = ours[f"from_below.{layer}.weight"], ours[f"from_before.{layer}.weight"]
        if layer == 0:  # there, the fed attention output counts as input and not as recurrence
            feed, before = before.chunk(2, dim=1)
            below = torch.cat([below, feed], dim=1)
        cell = f"decoder.rnn.layers.{layer}"
        theirs[f"{cell}.weight_ih"], theirs[f"{cell}.bias_ih"] = below, ours[f"from_below.{layer}.bias"]
        theirs[f"{cell}.weight_hh"], theirs[f"{cell}.bias_hh"] = before, ours[f"from_before.{layer}.bias"]
    return theirs
