"""A text pipeline named on the command line."""

from pathlib import Path

from mmnmt.data.corpus import read_pipeline
from mmnmt.text.pipeline import TextPipeline


def load_pipeline(path: Path) -> TextPipeline:
    """From a prepared corpus or a checkpoint."""
    if path.is_dir():
        return read_pipeline(path)
    from mmnmt.checkpoint import read_text_pipeline  # imports torch

    return read_text_pipeline(path)
