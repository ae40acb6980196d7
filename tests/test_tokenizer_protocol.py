"""A tokenizer that shares no code and no special id with mmnmt's own can stand in for it."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from toys import as_model

from mmnmt import TranslationModule, Translator
from mmnmt.data.corpus import Sentences
from mmnmt.decoding import Beam
from mmnmt.networks import Lstm, Transformer
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.tokenizer import SpecialIds
from mmnmt.training.data import Batch


@dataclass(frozen=True)
class Letters:
    """Id 0 is a letter. As in M2M-100, a target starts with EOS and a language tag."""

    language: str
    pieces = ("a", "b", "</s>", "c", "<tag>", "<pad>")
    special = SpecialIds(pad=5, start=(2, 4), end=2, unwritten=(4, 5))
    pretokenized, fingerprint, blank_ids = False, "letters", ()

    def __len__(self):
        return len(self.pieces)

    def encode(self, lines):
        return [list(map(self.pieces.index, line)) for line in lines]

    def decode(self, ids):
        return "".join(self.pieces[own] for own in ids)


TEXT = TextPipeline(Letters("en"), Letters("de"))


@pytest.mark.parametrize("shortlist", [False, True])
@pytest.mark.parametrize("direction", ["l2r", "r2l"])
@pytest.mark.parametrize("architecture", [Lstm(8, 8, 1, initial_range=1), Transformer(8, 8, 2, 1, 1)])
def test_search_scoring_and_the_loss_equal_enumeration(architecture, direction, shortlist, tmp_path):
    torch.manual_seed(0)
    module = TranslationModule(TEXT, direction, architecture).eval().requires_grad_(False)
    network, sources = module.network, ["aa", "bcab"]
    targets = ["".join(letters) for length in (1, 2) for letters in itertools.product("abc", repeat=length)]

    def log_probability(source, target):
        (source,), (target,) = (TEXT.source.encode([text]) for text in (source, target))
        written, ids = target[::-1] if direction == "r2l" else target, torch.tensor([source])
        hidden, _ = network.advance(torch.tensor([[2, 4, *written]]), network.start(ids, ids >= 0))
        return float(
            network.logits(hidden[0, 1:]).log_softmax(1)[range(len(written) + 1), [*written, 2]].sum()
        )

    model = as_model(network, TEXT, direction)
    translator = Translator.load([model], Beam(beam_size=12, max_length=2), shortlist=shortlist)
    for source, found in zip(sources, translator.n_best(sources, 12), strict=True):
        expected = {target: log_probability(source, target) for target in targets}
        assert {entry.text: entry.total for entry in found} == pytest.approx(expected, abs=1e-4)
        assert translator.score([source] * 12, targets) == pytest.approx(list(expected.values()), abs=1e-4)

    for name, lines in ("source", sources), ("target", ["ab", "c"]):
        Sentences.append(tmp_path / name, TEXT.source.encode(lines))
    split = [Sentences(tmp_path / name) for name in ("source", "target")]
    loss = module.loss(Batch.of(split, np.arange(2), direction, TEXT.target.special))
    assert float(loss) == pytest.approx(-log_probability("aa", "ab") - log_probability("bcab", "c"), abs=1e-4)
