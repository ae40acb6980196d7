"""The mean of several checkpoints of one run, as one model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from mmnmt.checkpoint import load_model, read_checkpoint, write_checkpoint
from mmnmt.errors import UserError


def average_checkpoints(paths: Sequence[Path], out: Path) -> None:
    """The result holds weights only, and its word penalty is untuned."""
    for path in paths:
        load_model(path)  # refuses a damaged one
    checkpoints = [read_checkpoint(path) for path in paths]
    first = _origin(checkpoints[0])
    for path, checkpoint in zip(paths, checkpoints, strict=True):
        for name in (name for name, value in _origin(checkpoint).items() if value != first[name]):
            raise UserError(
                f"{paths[0]} and {path} differ in their {name}, so they are not of one run. Weights of "
                "separate runs do not average to a working model: list them with --models, as an ensemble"
            )
    weights = {}
    for name in checkpoints[0]["state_dict"]:
        total = sum((checkpoint["state_dict"][name].double() for checkpoint in checkpoints), torch.tensor(0))
        weights[name] = (total / len(checkpoints)).float()
    write_checkpoint({"state_dict": weights, "mmnmt": checkpoints[0]["mmnmt"] | {"word_penalty": None}}, out)


def _origin(checkpoint: dict[str, Any]) -> dict[str, Any]:
    entry = checkpoint["mmnmt"]
    return {
        "direction": entry["direction"],
        "network": (entry["architecture"], entry["settings"]),
        "corpus": entry["training"]["corpus"],
        "seed": entry["training"]["seed"],
    }
