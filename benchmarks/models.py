"""The benchmark's models. Each is made on first use and kept in the work folder."""

import random
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import yaml

from mmnmt.checkpoint import describe, write_checkpoint
from mmnmt.configs_folder import find_config
from mmnmt.data.corpus import Corpus
from mmnmt.data.shortlist import Shortlist
from mmnmt.decoding.model import Direction
from mmnmt.networks import Architecture
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.transformer import Transformer
from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.subwords import RESERVED, Subwords
from mmnmt.text.word_rules import WordRules

_CHARACTERS = [chr(0x4E00 + index) for index in range(21_000 - len(RESERVED))]  # one subword each
_CORPORA = {  # languages, and the options of `prepare`
    "tanaka50k": ("ja", "en", "--pretokenized --vocab_size 4000"),
    "enja-raw": ("ja", "en", "--vocab_size 16000"),
    "multi30k": ("en", "de", "--pretokenized --vocab_size 8000 --joint_vocab"),
}
_SMALL_NETWORK = "--model.network.layers 2 --model.network.tie_output false"
_TRAINED = {  # corpus, and the options of `fit`. The runs are short, since speed needs no last point of BLEU
    "small": ("tanaka50k", f"--config quick {_SMALL_NETWORK} --seed_everything 1 --trainer.max_epochs 4"),
    "l2r": ("tanaka50k", "--config quick --seed_everything 1"),
    "r2l": ("tanaka50k", "--config quick --seed_everything 2 --model.direction r2l"),
    "enja": ("enja-raw", "--config quick --seed_everything 1 --trainer.max_epochs 2"),
    "transformer": ("multi30k", "--config transformer_tiny --seed_everything 1 --trainer.max_epochs 10"),
}
_UNTRAINED = {"transformer_tiny": "multi30k", "transformer_base": "multi30k"}  # configs, and their corpora


@dataclass(frozen=True)
class Models:
    data: Path
    work: Path

    def checkpoint(self, name: str) -> Path:
        """`small#2` is a copy of `small`: a second member that costs as much, with no more training."""
        path = self.work / "models" / f"{name}.ckpt"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if name.startswith("paper"):
                _write_paper(path, seed=int(name.partition("#")[2] or 1))
            elif name in _UNTRAINED:
                shape = yaml.safe_load(find_config(name).read_bytes())["model"]["network"]["init_args"]
                corpus = Corpus(self._corpus(_UNTRAINED[name]))
                _write_untrained(path, Transformer(**shape), corpus.text, corpus.shortlist, "l2r")
            else:
                shutil.copy(
                    self.checkpoint(name.partition("#")[0]) if "#" in name else self._train(name), path
                )
        return path

    def pairs(self, name: str, *splits: str) -> tuple[list[str], list[str]]:
        """The text that goes with a model. `paper` gets 16 and 14 random subwords a sentence."""
        if name == "paper":
            draws = random.Random(0)
            sources, targets = (
                ["".join(draws.choices(_CHARACTERS, k=size - 1)) for _ in range(2000)] for size in (16, 14)
            )
            return sources, targets
        corpus = _UNTRAINED.get(name) or _TRAINED[name][0]
        sources, targets = (
            [
                line
                for split in splits
                for line in (self.data / corpus / f"{split}.{code}").read_text("utf-8").split("\n")[:-1]
            ]
            for code in _CORPORA[corpus][:2]
        )
        return sources, targets

    def _corpus(self, name: str) -> Path:
        source, target, options = _CORPORA[name]
        corpus = self.work / "corpora" / name
        if not corpus.exists():
            train, dev = (
                [self.data / name / f"{split}.{code}" for code in (source, target)]
                for split in ("train", "dev")
            )
            languages = "--source_lang", source, "--target_lang", target
            mmnmt("prepare", *languages, "--train", *train, "--dev", *dev, "--out", corpus, *options.split())
        return corpus

    def _train(self, name: str) -> Path:
        (corpus, options), run = _TRAINED[name], self.work / "runs" / name
        folders = "--data.dir", self._corpus(corpus), "--trainer.default_root_dir", run
        mmnmt("fit", *options.split(), *folders, "--ckpt_path", "last")
        return run / "best.ckpt"


def mmnmt(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "mmnmt", *map(str, arguments)], check=True, stdout=sys.stderr)


def _write_paper(path: Path, seed: int) -> None:
    side = BpeTokenizer(WordRules.for_target("xx", pretokenized=True), Subwords(RESERVED + _CHARACTERS, []))
    shortlist = Shortlist(np.arange(len(side)), np.zeros((len(side), 1), np.int32))
    _write_untrained(path, Lstm(), TextPipeline(side, side), shortlist, "r2l" if seed > 16 else "l2r", seed)


def _write_untrained(
    path: Path,
    shape: Architecture,
    text: TextPipeline,
    shortlist: Shortlist,
    direction: Direction,
    seed: int = 1,
) -> None:
    torch.manual_seed(seed)
    weights = {f"network.{name}": weight for name, weight in shape.build(*text.sizes).state_dict().items()}
    entry = describe(shape, text, shortlist, direction) | {"word_penalty": 0.0}
    write_checkpoint({"state_dict": weights, "mmnmt": entry}, path)
