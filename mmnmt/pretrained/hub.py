"""Opening a model by its Hugging Face name or its folder. No code from it is ever run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmnmt.errors import UserError


@contextmanager
def opening(name: str) -> Iterator[Any]:
    """Gives the transformers module. Whatever it cannot load in the block is refused in one line."""
    try:
        import transformers
    except ImportError:
        raise UserError(
            "pretrained models need an extra: in the clone, pip install '.[pretrained]'"
        ) from None
    if (name.startswith((".", "/")) or Path(name).is_file()) and not Path(name).is_dir():
        raise UserError(f"{name} is not a folder: name a model's folder, or its name on Hugging Face")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    has_bars = transformers.logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():  # they would fill a job's log
        transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except UserError:
        raise
    except Exception as error:  # transformers, the hub and the file formats each have their own
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(f"cannot load {name}: {cause}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        if has_bars:
            transformers.logging.enable_progress_bar()


def load_whole(kind: Any, name: str, **options: Any) -> Any:
    """transformers would draw missing weights at random."""
    model, found = kind.from_pretrained(name, trust_remote_code=False, output_loading_info=True, **options)
    if found["missing_keys"]:
        raise UserError(f"{name} lacks weights, such as {min(found['missing_keys'])}: get a whole copy")
    return model.float().eval().requires_grad_(False)


def load_tokenizer(transformers: Any, name: str) -> Any:
    """Without its files, transformers would make a tokenizer that knows no word."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) < len(tokenizer.all_special_ids) + 10:
        raise UserError(f"{name} lacks its tokenizer's files: get a whole copy")
    return tokenizer


def origin(name: str) -> dict[str, str | None]:
    """The name, the revision, and the licence that the model card states."""
    from huggingface_hub import ModelCard
    from transformers.utils import cached_file

    is_folder, licence = Path(name).is_dir(), None
    with suppress(Exception):  # a card is optional, and its header is free-form
        licence = ModelCard.load(Path(str(cached_file(name, "README.md")))).data.license
    revision = None if is_folder else Path(str(cached_file(name, "config.json"))).parent.name
    return {
        "name": Path(name).resolve().name if is_folder else name,
        "revision": revision,
        "licence": licence,
    }
