"""The corpus on which runs are interrupted."""

from pathlib import Path

from mmnmt.data.prepare import prepare
from mmnmt.demo.corpus import write_corpus


def prepare_demo(folder: Path) -> None:
    """Writes the synthetic text into `folder`, and its prepared corpus into `folder / "corpus"`."""
    write_corpus(folder)
    train, dev = ([folder / f"{split}.ja", folder / f"{split}.en"] for split in ("train", "dev"))
    prepare("ja", "en", train, dev, folder / "corpus", vocab_size=500)
