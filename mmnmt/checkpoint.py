"""A trained model on disk: a Lightning checkpoint with an `mmnmt` entry, all tensors and plain values."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args
from zipfile import BadZipFile

import torch
import yaml

from mmnmt.data.archive import Archive
from mmnmt.data.shortlist import Shortlist
from mmnmt.decoding.model import Direction, Model
from mmnmt.errors import UserError
from mmnmt.files import check_format, write_whole
from mmnmt.networks.contract import ARCHITECTURES, Architecture, Network
from mmnmt.text.pipeline import TextPipeline

FORMAT_VERSION = 2
_WEIGHT_PREFIX = "network."
_VERSION_1_LAYERS = {  # the parts of a Transformer's layer
    "own_norm": "self_attention.norm",
    "to_own": "self_attention.to_qkv",
    "from_own": "self_attention.out",
    "source_norm": "cross_attention.norm",
    "to_source": "cross_attention.to_queries",
    "from_source": "cross_attention.out",
    "inner_norm": "feed_forward.norm",
    "widen": "feed_forward.up",
    "narrow": "feed_forward.down",
}


def describe(
    architecture: Architecture,
    text: TextPipeline,
    shortlist: Shortlist | None,
    direction: Direction,
    origin: Any = None,
) -> dict[str, Any]:
    """The `mmnmt` entry of a new checkpoint."""
    return {
        "format_version": FORMAT_VERSION,
        "architecture": architecture.name,
        "settings": storable_settings(architecture),
        "text": text.to_plain(),
        "shortlist": shortlist and {name: torch.from_numpy(table) for name, table in vars(shortlist).items()},
        "direction": direction,
        "word_penalty": None,
        "origin": origin,
    }


def storable_settings(architecture: Architecture) -> dict[str, Any]:
    """Refuses an architecture that would not come back from a checkpoint as it is."""
    kind = type(architecture)
    if kind not in ARCHITECTURES.values():
        raise UserError(
            f"the network {kind.__name__} is not registered, so its checkpoints could not be opened: "
            'decorate it with @mmnmt.networks.register("a_name")'
        )
    with suppress(TypeError, yaml.YAMLError):
        settings = asdict(architecture)  # type: ignore[call-overload]
        yaml.safe_dump(settings)  # takes plain values only
        if vars(kind(**settings)) == vars(architecture):
            return settings
    raise UserError(
        f"a checkpoint cannot store the settings of {kind.__name__}: "
        "make it a dataclass of numbers, strings, booleans and lists"
    )


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    try:
        with write_whole(path) as stream:
            torch.save(checkpoint, stream)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch wraps a failed write
        raise UserError(f"cannot write {path}: {getattr(cause, 'strerror', error)}") from error


def require_replaceable(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists: name another file, or pass --overwrite true")
    try:
        if out.exists():
            read_checkpoint(out)
    except UserError:
        raise UserError(
            f"{out} does not open as a checkpoint, and --overwrite replaces nothing else: name another file"
        ) from None


def read_checkpoint(path: Path, mapped: bool = True) -> dict[str, Any]:
    """Mapped tensors take no memory until they are used."""
    return _read(_open(path), mapped)


def read_text_pipeline(path: Path) -> TextPipeline:
    """This needs no plug-in, whatever the checkpoint's network."""
    return stored_text(read_checkpoint(path), path)


def stored_text(checkpoint: Mapping[str, Any], path: Path) -> TextPipeline:
    with _blaming(path):
        return TextPipeline.from_plain(checkpoint["mmnmt"]["text"])


def stored_architecture(checkpoint: Mapping[str, Any], path: Path) -> Architecture:
    with _blaming(path):
        name = checkpoint["mmnmt"]["architecture"]
        if name not in ARCHITECTURES:
            raise UserError(
                f"{path} holds a network named {name!r}, which is not registered: "
                "give the file that registers it with --plugins"
            )
        return ARCHITECTURES[name](**checkpoint["mmnmt"]["settings"])


def stored_shortlist(checkpoint: Mapping[str, Any]) -> Shortlist | None:
    tables = checkpoint["mmnmt"]["shortlist"]
    return tables and Shortlist(**{name: table.cpu().numpy().copy() for name, table in tables.items()})


def stored_weights(checkpoint: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(_WEIGHT_PREFIX): weight for name, weight in checkpoint["state_dict"].items()}


def load_model(path: Path) -> Model:
    """Reads the description now. The weights are read when first needed, from the file that is opened now."""
    archive = _open(path)
    checkpoint = _read(archive, mapped=True)
    text, architecture = stored_text(checkpoint, path), stored_architecture(checkpoint, path)
    with _blaming(path):
        entry = checkpoint["mmnmt"]
        if entry["direction"] not in get_args(Direction):
            raise ValueError(f"direction {entry['direction']!r}")
        return Model(
            str(path),
            text,
            entry["direction"],
            stored_shortlist(checkpoint),
            partial(_load_network, archive, architecture, text),
            entry["word_penalty"],
            archive.path,
            _checksum(archive, entry),
            architecture,
            entry.get("origin"),
        )


def _open(path: Path) -> Archive:
    if not path.is_file():
        advice = "name a checkpoint inside it, such as best.ckpt" if path.is_dir() else "check the path"
        raise UserError(f"{path} is not a file: {advice}")
    try:
        return Archive(path)
    except (BadZipFile, NotImplementedError, UnicodeError):
        raise _foreign(path) from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _read(archive: Archive, mapped: bool) -> dict[str, Any]:
    with archive.reading() as held:
        try:
            checkpoint = torch.load(held, map_location="cpu", weights_only=True, mmap=mapped)
            version = checkpoint["mmnmt"]["format_version"]
        except Exception:  # torch raises many kinds for a foreign file
            raise _foreign(archive.name) from None
    check_format(archive.name, version, FORMAT_VERSION)
    if version == 1:
        with _blaming(archive.name):
            _upgrade_version_1(checkpoint)
    return checkpoint


def _upgrade_version_1(checkpoint: dict[str, Any]) -> None:
    """The order of the weights stays, which is what an optimizer's state goes by."""
    checkpoint["mmnmt"]["format_version"] = 2
    checkpoint["state_dict"] = {
        re.sub(
            r"(?<=_layers\.)(\d+)\.(\w+)", lambda part: f"{part[1]}.{_VERSION_1_LAYERS[part[2]]}", name
        ): weight
        for name, weight in checkpoint["state_dict"].items()
    }


def _foreign(path: str | Path) -> UserError:
    if Path(path).suffix in (".yaml", ".yml"):
        return UserError(
            f"{path} is not a checkpoint: a system file goes to --config, or to mmnmt.load_system"
        )
    return UserError(f"{path} is not an mmnmt checkpoint: it is cut short, foreign, or holds Python objects")


def _checksum(archive: Archive, entry: Mapping[str, Any]) -> str:
    """Of stored values only, so that it is the same in every release."""
    tensors = [record for name, record in archive.records.items() if "/data/" in name]
    description = [entry[name] for name in ("architecture", "settings", "text", "direction")]
    return hashlib.sha256(json.dumps([tensors, description], default=sorted).encode()).hexdigest()[:16]


def _load_network(archive: Archive, architecture: Architecture, text: TextPipeline) -> Network:
    checkpoint = _read(archive, mapped=False)  # a mapping would follow whatever is written over the file
    with _blaming(archive.name):
        weights = stored_weights(checkpoint)
        for name, weight in weights.items():
            if not weight.sum().isfinite():
                raise UserError(
                    f"{archive.name} has NaN or infinite weights in {name}: use another checkpoint"
                )
        with torch.device("meta"):  # draws no weights
            network = architecture.build(*text.sizes)
        if dict(network.named_buffers()).keys() - weights.keys():  # these have to be computed
            network = architecture.build(*text.sizes)
        network.load_state_dict(weights, assign=True)
    return network


@contextmanager
def _blaming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:120]
        raise UserError(
            f"{path} is damaged or from a newer mmnmt ({type(error).__name__}: {cause})"
        ) from None
