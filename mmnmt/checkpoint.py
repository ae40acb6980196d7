"""A trained model on disk: a Lightning checkpoint with an `mmnmt` entry, all tensors and plain values."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch

from mmnmt.data.shortlist import Shortlist
from mmnmt.errors import UserError
from mmnmt.files import check_format, write_whole
from mmnmt.networks.contract import Architecture, Network
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.model import Direction, Model, Placement
from mmnmt.networks.packed import pack
from mmnmt.networks.transformer import Transformer
from mmnmt.text.pipeline import TextPipeline

FORMAT_VERSION = 1
# Names, never import paths: opening a checkpoint must not import what it says.
ARCHITECTURES: dict[str, type[Architecture]] = {Lstm.name: Lstm, Transformer.name: Transformer}
_WEIGHT_PREFIX = "network."


def describe(
    architecture: Architecture, text: TextPipeline, shortlist: Shortlist, direction: Direction
) -> dict[str, Any]:
    """The `mmnmt` entry of a new checkpoint."""
    return {
        "format_version": FORMAT_VERSION,
        "architecture": architecture.name,
        "settings": asdict(architecture),  # type: ignore[call-overload]
        "text": text.to_plain(),
        "shortlist": {name: torch.from_numpy(table) for name, table in vars(shortlist).items()},
        "direction": direction,
        "word_penalty": None,
    }


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    try:
        with write_whole(path) as stream:
            torch.save(checkpoint, stream)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch wraps a failed write
        raise UserError(f"cannot write {path}: {getattr(cause, 'strerror', error)}") from error


def read_checkpoint(path: Path, mapped: bool = True) -> dict[str, Any]:
    """Mapped tensors are not read until used, so this is quick whatever the size."""
    if not path.is_file():
        advice = "name a checkpoint inside it, such as best.ckpt" if path.is_dir() else "check the path"
        raise UserError(f"{path} is not a file: {advice}")
    try:
        with warnings.catch_warnings(action="ignore"):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
        version = checkpoint["mmnmt"]["format_version"]
    except PermissionError:
        raise UserError(f"cannot read {path}: permission denied") from None
    except Exception:  # torch raises many kinds for a foreign file
        raise UserError(
            f"{path} is not an mmnmt checkpoint: it is cut short, foreign, or holds Python objects"
        ) from None
    check_format(str(path), version, FORMAT_VERSION)
    return checkpoint


def stored_architecture(checkpoint: Mapping[str, Any]) -> Architecture:
    return ARCHITECTURES[checkpoint["mmnmt"]["architecture"]](**checkpoint["mmnmt"]["settings"])


def stored_weights(checkpoint: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(_WEIGHT_PREFIX): weight for name, weight in checkpoint["state_dict"].items()}


def load_model(path: Path) -> Model:
    """Reads the description now, and the weights when they are first needed."""
    checkpoint = read_checkpoint(path)
    with _blaming(path):
        entry = checkpoint["mmnmt"]
        if entry["direction"] not in get_args(Direction):
            raise ValueError(f"direction {entry['direction']!r}")
        text = TextPipeline.from_plain(entry["text"])
        load = partial(_load_network, path, stored_architecture(checkpoint), text)
        shortlist = Shortlist(**{name: table.numpy().copy() for name, table in entry["shortlist"].items()})
        return Model(str(path), text, entry["direction"], shortlist, load, entry["word_penalty"])


def _load_network(
    path: Path, architecture: Architecture, text: TextPipeline, placement: Placement
) -> Network:
    checkpoint = read_checkpoint(path)
    with _blaming(path):
        if checkpoint["mmnmt"]["text"] != text.to_plain():
            raise UserError(f"{path} was replaced by another model while in use: run again")
        weights = stored_weights(checkpoint)
        for name, weight in weights.items():
            if not weight.sum().isfinite():
                raise UserError(f"{path} has NaN or infinite weights in {name}: use another checkpoint")
        with torch.device("meta"):
            network = architecture.build(*text.sizes)
        network.load_state_dict(weights, assign=True)
    network.eval().requires_grad_(False).to(placement.device, torch.float32)
    pack(network, placement.precision, keep_output_rows=placement.shortlist)
    for parameter in network.parameters():  # copied, so that the mapped file can leave memory
        parameter.data = parameter.data.clone()
    return network


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:120]
        raise UserError(
            f"{path} is damaged or from a newer mmnmt ({type(error).__name__}: {cause})"
        ) from None
