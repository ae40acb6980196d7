"""The mean of several checkpoints of one run, as one model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from mmnmt.checkpoint import read_checkpoint, stored_architecture
from mmnmt.errors import UserError


def average_checkpoints(paths: Sequence[Path]) -> dict[str, Any]:
    """A checkpoint that holds weights only, and whose word penalty is untuned."""
    checkpoints = [read_checkpoint(path) for path in paths]
    first = _origin(checkpoints[0], paths[0])
    for path, checkpoint in zip(paths, checkpoints, strict=True):
        for name in (name for name, value in _origin(checkpoint, path).items() if value != first[name]):
            raise UserError(
                f"{paths[0]} and {path} differ in their {name}, so they are not of one run. Weights of "
                "separate runs do not average to a working model: list them with --models, as an ensemble"
            )
    weights = {}
    for name, weight in checkpoints[0]["state_dict"].items():
        total = sum((checkpoint["state_dict"][name].double() for checkpoint in checkpoints), torch.tensor(0))
        weights[name] = (total / len(checkpoints)).to(weight.dtype)
    return {"state_dict": weights, "mmnmt": checkpoints[0]["mmnmt"] | {"word_penalty": None}}


def _origin(checkpoint: dict[str, Any], path: Path) -> dict[str, Any]:
    entry = checkpoint["mmnmt"]
    return {
        "direction": entry["direction"],
        "network": stored_architecture(checkpoint, path),
        "corpus": entry["training"]["corpus"],
        "seed": entry["training"]["seed"],
    }
